package redis

import (
	"strings"
	"testing"
)

func FuzzURLErrorsQuoteNothing(f *testing.F) {
	for _, around := range [][2]string{{"redis://:", "@host/x"}, {"rediss://u:1/", "@host"}, {"redis://h?", "=1"}, {"redis://h?timeout=", ""}, {"", ""}} {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		target, err := parseURL(before + "hunter2" + after)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
		if err == nil && len(target.addrs) == 0 {
			t.Errorf("the target is %+v", target)
		}
	})
}
