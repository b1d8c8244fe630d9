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
		option, _, err := parseURL(before + "hunter2" + after)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
		if err == nil && (len(option.InitAddress) != 1 || !option.DisableRetry) {
			t.Errorf("the options are %+v", option)
		}
	})
}
