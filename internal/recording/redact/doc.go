// Package redact takes the clients' text out of a request, so that a recording can hold it, while the policy still
// decides the redacted request as it did the live one.
//
// It does four things to that end:
//
//   - It drops the headers, query parameters and descriptor values that the policy does not read.
//   - It replaces all other text with stand-ins, such as "secret-4f2a9c01d3e5b768", unless the policy spells the text
//     out, has it in a public table, or computes with it as a number or an address. A stand-in is a hash under a Key,
//     so a guess cannot be checked against it.
//   - It records, in the request's Secrets, the live result of each expression that a stand-in would change, such as
//     bearer.startsWith('live_').
//   - It reduces a JSON body to a skeleton, which has only the keys that the policy reads, and the sizes of their
//     values.
//
// Replay does not have the Key, and whatever lets it recognise a text lets anyone test a guess. It must recognise two
// kinds. For a word of the path that could be part of a later policy's route, Secrets has a hint of 16 bits. For the id
// of a row in a secret table, which must be told from millions, it has the SHA-256 that the directory has.
//
// Before a recorded request is replayed, Unredacter expands its skeletons and puts back the words that the policy being
// tried spells out. UnjudgedRoutes then names the routes whose literals may be hidden still.
package redact
