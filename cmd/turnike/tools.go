package main

// toolCmds are the commands for a policy's author, which need no server.
type toolCmds struct {
	Docs docsCmd `cmd:"" help:"Print a policy's public rate-limit page."`
}
