// Package redis is the store that keeps its state in Redis 7.0 or later, or in Valkey: one server, a master under
// Sentinel, or a Cluster. It runs each program at most once, and atomically across all the processes that share Redis.
//
// # A program's way to Redis and back
//
//  1. Store.Start (run.go) looks in the layout for the shard that holds the keys of a job's program. A shard is
//     one Redis master. If that shard is down, the job fails at once.
//  2. The job joins the shard's queue (queue.go) as a submission. The queue gathers submissions into batches, of which
//     several can be out at once. Each batch has a goroutine that sends it.
//  3. shard.roundTrip (send.go) makes one script.Eval for each hash tag in the batch, and sends them
//     together. If the address is known to be a single Redis, and not a Cluster or a proxy (endpoint.go), the whole
//     batch is one Eval.
//  4. In Redis, run.lua reads each key once, runs the programs in order, and writes the keys that changed.
//     Only leases are read and changed by each program as it runs.
//  5. From the reply, the script.Eval works out each job's result.
//  6. The batch's goroutine calls each job's Done.
//
// A job is sent again only if it surely did not run, as after MOVED. It then goes in no batch, through the router
// (router.go), which also carries the commands for rows, sets, values and boards.
//
// # In the background
//
// One goroutine keeps the layout up to date with what package topology finds (follow.go).
// One for each shard probes its master, and decides whether the shard is down (probe.go).
// It also reads the master's clock (clock.go), and checks that the master is fit to keep counts (fitness.go).
package redis
