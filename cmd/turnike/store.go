package main

import (
	"errors"
	"strings"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/store"
	"github.com/turnike/turnike/internal/store/memory"
	"github.com/turnike/turnike/internal/store/redis"
)

// openStore never repeats the URL, which may hold a password. A scratch store leaves no trace once it is closed.
func openStore(url string, scratch bool, log *zap.Logger) (store.Store, error) {
	switch {
	case url == "memory":
		log.Info("counts are kept in memory: a restart loses them, and replicas do not share them; to keep and share them, use --store redis://HOST:6379")
		return memory.New(), nil
	case strings.Contains(url, "://"):
		s, err := redis.Open(redis.Config{URL: url, Scratch: scratch, Log: log})
		if err != nil {
			return nil, err
		}
		return s, nil
	default:
		return nil, errors.New("--store must be memory, or a Redis URL such as redis://127.0.0.1:6379")
	}
}
