package main

import (
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/notice"
	"github.com/turnike/turnike/internal/server"
	"github.com/turnike/turnike/internal/telemetry"
	"github.com/turnike/turnike/internal/textio"
	"github.com/turnike/turnike/internal/watch"
)

// webhookFlags say where the notices of `notify` go.
type webhookFlags struct {
	WebhookURL        string `name:"webhook-url" group:"Notices:" placeholder:"URL" help:"Where the notices of notify are sent, as Standard Webhooks."`
	WebhookSecretFile string `name:"webhook-secret-file" group:"Notices:" placeholder:"FILE" help:"File with the secret that signs them: whsec_ and a key in base64."`
}

// startNotices has a server send its notices. Call stop after the server has run, and before its store is closed.
func (f *webhookFlags) startNotices(srv *server.Server) (stop func(), err error) {
	if (f.WebhookURL == "") != (f.WebhookSecretFile == "") {
		return nil, errors.New("--webhook-url and --webhook-secret-file go together, since every notice is signed")
	}
	if f.WebhookURL == "" {
		var once sync.Once
		srv.Engine().SetNotifier(func(_ string, n *model.Notice, _ int64) {
			once.Do(func() {
				srv.Log.Warn("a limit has `notify`, but there is no --webhook-url, so no notice is sent",
					zap.String("limit", n.Limit))
			})
		})
		return func() {}, nil
	}

	webhook, err := notice.NewWebhook(f.WebhookURL)
	if err != nil {
		return nil, fmt.Errorf("--webhook-url: %w", err)
	}
	if err := f.watchSecrets(srv, webhook); err != nil {
		return nil, err
	}

	sender := notice.Start(notice.Config{
		Engine: srv.Engine(), Rows: srv.Store, Webhook: webhook, Ready: srv.Ready, Now: srv.NowMillis, Log: srv.Log,
	})
	srv.Engine().SetNotifier(sender.Notify)
	registerNoticeMetrics(srv.Metrics, sender)
	return sender.Close, nil
}

func (f *webhookFlags) watchSecrets(srv *server.Server, webhook *notice.Webhook) error {
	return srv.Watch(watch.Source{
		Name:  "webhook",
		Files: func() []string { return []string{f.WebhookSecretFile} },
		Load: func() (func(), error) {
			text, err := textio.ReadFile(f.WebhookSecretFile)
			if err != nil {
				return nil, fmt.Errorf("--webhook-secret-file: %w", err)
			}
			secrets, err := notice.ParseSecrets(text)
			if err != nil {
				return nil, fmt.Errorf("--webhook-secret-file: %w", err)
			}
			return func() { webhook.SetSecrets(secrets) }, nil
		},
	})
}

func registerNoticeMetrics(metrics *telemetry.Metrics, sender *notice.Sender) {
	metrics.Gauge("notices_waiting", "Notices that are undelivered, in the store or in this replica's memory.",
		func() float64 { return float64(sender.Stats().Waiting) })
	metrics.Counter("notices_delivered_total", "Notices that this replica has delivered.",
		func() float64 { return float64(sender.Stats().Delivered) })
	metrics.Counter("notice_failures_total", "Attempts that the webhook did not take.",
		func() float64 { return float64(sender.Stats().Failed) })
	metrics.Counter("notices_abandoned_total", "Notices that were given up after a day.",
		func() float64 { return float64(sender.Stats().Abandoned) })
	metrics.Counter("notice_overflows_total", "Notices that found no room in memory while they waited for the store.",
		func() float64 { return float64(sender.Stats().Overflows) })
}
