// Package descriptors is the contract between Envoy and Turnike. It says what Envoy must send for a policy, and
// turns what Envoy sent into a request to decide or an end report to settle.
//
// A fact is something that a policy needs Envoy to send or to do, such as a header or the end report.
// A [Wiring] lists the facts that one Envoy config sends. Package envoy generates config from a Wiring, and that
// config repeats the Wiring's text in each request to decide. So Turnike can tell a header that the client left out
// from one that an outdated config does not send.
//
// Over Envoy's rate limit service protocol (RLS), the facts are the entries of one descriptor:
//
//	turnike        = v1;address;path;headers=x-key;report    (the wiring)
//	remote_address = 192.0.2.1
//	path           = /orders
//	header.x-key   = abc
//
// [Wiring.DecideEntries] tells Envoy how to make these entries, and [Call.ReadRLS] reads them back. Both use the entry
// types in table.go. Over ext_authz, Envoy sends the HTTP request itself, which [Call.ReadCheck] reads.
// Over ext_proc, Envoy sends the response too (stream.go), so it sends no end report.
//
// If the way a request ends can change a count, the answer carries a receipt in Envoy's dynamic metadata. When the
// response has ended, Envoy returns the receipt in a second call, the end report, which always goes over RLS:
//
//	turnike.report = v1
//	receipt        = (base64)
//	code           = 500
//
// [Wiring.EndReports] tells Envoy how to make that descriptor.
//
// The operator may also write Envoy's config by hand. Its calls have no wiring text, so the Wiring is inferred from
// each call, and there are no end reports.
//
// Every key and format here is deployed in users' Envoys, and can outlive the Turnike that wrote it.
package descriptors
