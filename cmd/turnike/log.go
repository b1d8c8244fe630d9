package main

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

type logFlags struct {
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"One of: ${enum}."`
	LogFormat string `default:"text" enum:"text,json" help:"One of: ${enum}."`
}

// logger writes to standard error, unbuffered.
func (f *logFlags) logger() (*zap.Logger, error) {
	c := zap.NewProductionConfig()
	c.DisableCaller, c.DisableStacktrace = true, true
	c.EncoderConfig.EncodeTime, c.EncoderConfig.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	if f.LogFormat == "text" {
		c.Encoding = "console"
	}
	if err := c.Level.UnmarshalText([]byte(f.LogLevel)); err != nil {
		return nil, err
	}
	return c.Build()
}
