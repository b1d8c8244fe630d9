package main

import "testing"

func TestKilledRunnerLeavesNoProcess(t *testing.T) {
	p := demo(t, root, freePorts)
	p.await(t, "== policies/")
	check(t, p.Process.Kill())
	if code := p.wait(t); code != -1 {
		t.Errorf("exit code %d, where a signal should have ended it", code)
	}
}
