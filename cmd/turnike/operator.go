package main

// operatorCmds are the commands that talk to a running server.
type operatorCmds struct{}
