// Package envoy generates the Envoy config that joins an Envoy to Turnike.
//
// A [Gateway] describes the policies, their upstreams and the limiter. There are two outputs for it:
//
//   - [Bootstrap] is the whole config of an Envoy.
//   - [Filters] has the parts to paste into a config of the user's own.
//
// Both hold the same HTTP filters, which filterChain builds from what package descriptors says a policy needs.
// Package mesh makes its outputs from [Gateway.Parts] and [Gateway.Settings].
// Most functions here are pure, return a go-control-plane message, and are named for it. Every message is validated.
package envoy
