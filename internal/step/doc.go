// Package step defines the small programs that a store runs atomically, and what they mean.
//
// A program's steps are its cells, its tests and its writes.
//
// A planner turns a request into a [Program], a store runs the program in one round trip, and the planner reads the
// decision from the [Result]. Programs know nothing of policies: a cooldown, a ban and a monthly quota are all built
// from the same few steps, so a new kind of limit changes no store, as long as it fits one of the kinds of cell.
//
// All times are Unix milliseconds, and all durations are milliseconds. The time is part of the program. Nothing here
// reads a clock.
//
// # Cells
//
// A [Cell] names one piece of stored state, such as one caller's count under one limit. The cell's use is how much of
// a limit that state takes up. Use fades with time, and the cell's [Kind] says how: a counter empties when its window
// ends, a sliding counter fades over the next window, a bucket regains its tokens steadily,
// and leases expire one by one.
//
// # Tests
//
// A [Test] asks whether a cell has room: it passes if use + Need <= Capacity. Every test sees the cells as they were
// before the program, and a test can be made conditional on earlier tests.
//
// The request is admitted unless a test with a Rank above 0 failed. If any did, the result's RefusedBy is the number
// of the one whose refusal the client gets. See Test.Rank.
//
// # Writes
//
// If the request is admitted, each test that passed and has Take set adds its Need to its cell. So a request that one
// limit refuses takes nothing from the others.
//
// Then the program's writes run in order. A [Write] makes any other change, such as a refund, a new lease or the start
// of a penalty. A write says whether it runs on admission, on refusal by certain tests, or on both. It too can be
// conditional on tests.
//
// # Example
//
// This program allows a caller 100 requests a minute, and counts the requests that it refuses:
//
//	var p step.Program
//	p.Reset("shop", now)
//	requests := p.AddCell(step.Cell{Key: []byte("requests:alice"), Kind: step.Counter, End: endOfMinute})
//	refusals := p.AddCell(step.Cell{Key: []byte("refusals:alice"), Kind: step.Counter, End: endOfMinute})
//	limit := p.AddTest(step.Test{Cell: requests, Need: 1, Capacity: 100, Rank: 1, Take: true})
//	p.AddWrite(step.Write{Op: step.Add, Cell: refusals, N: 1, On: step.RefusalBy(limit, limit)})
//
// The first 100 requests are admitted, and the cell requests grows. From then on RefusedBy is limit,
// that test's [Verdict] holds the wait until endOfMinute, and the cell refusals grows.
//
// # Changing this package
//
// [Run] defines what a program means, and the script run.lua in the Redis store must make exactly the same changes.
// Change the two together. The Redis store's tests compare them on random programs.
package step
