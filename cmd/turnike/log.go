package main

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

type logFlags struct {
	LogLevel  string `default:"info" enum:"debug,info,warn,error" help:"One of: ${enum}."`
	LogFormat string `default:"text" enum:"text,json" help:"One of: ${enum}."`
}

// logger writes to standard error, unbuffered. Of a flood of one message it keeps a sample.
func (f *logFlags) logger() (*zap.Logger, error) {
	c := f.config()
	if err := c.Level.UnmarshalText([]byte(f.LogLevel)); err != nil {
		return nil, err
	}
	return c.Build()
}

// auditLogger drops no line, whatever the level.
func (f *logFlags) auditLogger() (*zap.Logger, error) {
	c := f.config()
	c.Sampling = nil
	return c.Build()
}

func (f *logFlags) config() zap.Config {
	c := zap.NewProductionConfig()
	c.DisableCaller, c.DisableStacktrace = true, true
	c.EncoderConfig.EncodeTime, c.EncoderConfig.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	if f.LogFormat == "text" {
		c.Encoding = "console"
	}
	return c
}
