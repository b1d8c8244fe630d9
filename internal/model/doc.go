// Package model has the types that pass between Turnike's front ends (the Envoy filters, the JSON API and replay) and
// the engine. It does no I/O, and imports no other package of Turnike.
// "The proxy" is Envoy, or whatever else asks for a decision.
//
// The main types, in the order in which a request meets them:
//
//   - Needs lists the facts that a policy reads, and a Proxy lists those that one proxy config sends.
//   - A Request holds the facts of one request.
//   - A Decision is the answer to it. If there is more to do once the request has ended, the decision has a Receipt.
//   - An Outcome says how the request ended. With the receipt and the outcome, any replica can settle the request.
//
// Usage and Adjustment are for operators, who read and change counts.
//
// Every time is in Unix milliseconds, and every duration in milliseconds.
package model
