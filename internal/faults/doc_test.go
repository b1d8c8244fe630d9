// Package faults_test checks that real turnike processes keep the promises that the docs make for production.
// docs/outages.md has the main results. The package has these suites:
//
//   - faults_test.go breaks replicas and stores under load. deployment_test.go starts the servers, load_test.go
//     sends the requests, and cost_test.go works out what each fault cost. rush_test.go adds floods,
//     and distance_test.go a network before Redis.
//   - overshoot_test.go measures what replicas admit over a limit, with `sync` and in an outage.
//   - bots_test.go floods a policy that has shared slots.
//   - flood_test.go checks that memory comes back after a flood of callers.
//   - billing_test.go checks history, credits and notices through faults.
//   - credentials_test.go looks for credentials in all that a replica stores or shows.
//   - credits_test.go races, kills and moves a prepaid balance.
//   - formats_test.go runs today's code on what the first release stored.
//   - peerbugs_test.go checks for bugs that were reported against other rate limiters.
//
// The first five have a short form, which `go test` runs, and a long form, which `make soak` runs.
package faults_test
