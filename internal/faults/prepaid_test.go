//go:build unix

package faults_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/turnike/turnike/internal/testbed"
)

// This file is the part of TestBilling that is about credits and notices.

const (
	prepaidCustomer = "hooli"
	topUpAmount     = 40
	webhookSecret   = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="
)

// prepaid is what a billing run knows of credits and notices. billing.mu guards the map.
type prepaid struct {
	credit         int64
	servedOnCredit atomic.Int64

	// attempts has the webhook-id of each attempt at a notice.
	attempts map[announcement][]string
}

// announcement is a notice, as its receiver tells it from others. A balance's has no end, and a quota's no credit.
type announcement struct {
	customerPeriod
	threshold string
	credit    int64
}

// noticeBody is a webhook's body, as a receiver would declare it.
type noticeBody struct {
	Type string `json:"type"`
	Data struct {
		Caller    []string  `json:"caller"`
		Threshold string    `json:"threshold"`
		Allow     int64     `json:"allow"`
		ResetAt   time.Time `json:"reset_at"`
	} `json:"data"`
}

// startReceiver starts a receiver that fails the first attempt at each notice. It returns the flags that lead to it.
func (b *billing) startReceiver() []string {
	b.attempts = map[announcement][]string{}
	verifier := must(webhooks.NewWebhook(webhookSecret))(b.t)

	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		raw, err := io.ReadAll(r.Body)
		if err != nil {
			return // Its sender was killed.
		}
		var body noticeBody
		if err := cmp.Or(verifier.Verify(raw, r.Header), json.Unmarshal(raw, &body)); err != nil {
			b.t.Errorf("%s: %v", raw, err)
			return
		}
		got := announcement{customerPeriod: customerPeriod{customer: body.Data.Caller[0]}, threshold: body.Data.Threshold}
		if body.Type == "quota.reached" {
			got.end = body.Data.ResetAt.UnixMilli()
		} else {
			got.credit = body.Data.Allow
		}

		b.mu.Lock()
		defer b.mu.Unlock()
		b.attempts[got] = append(b.attempts[got], r.Header.Get("webhook-id"))
		if len(b.attempts[got]) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	b.t.Cleanup(receiver.Close)
	secretFile := writeTempFile(b.t, "webhook.secret", webhookSecret)
	return []string{"--webhook-url=" + receiver.URL, "--webhook-secret-file=" + secretFile}
}

// topUp makes one top-up through every replica.
func (b *billing) topUp(id int) {
	const body = `{"domain":"saas","limit":"credits","caller":%q,"amount":%d,"id":"%d"}`
	for _, r := range b.replicas {
		testbed.Await(b.t, "the top-up is acknowledged", func() bool {
			_, err := r.callAPI(http.MethodPost, "/v1/credit/add", fmt.Sprintf(body, prepaidCustomer, topUpAmount, id))
			return err == nil
		})
	}
	b.credit += topUpAmount
}

// awaitNoCredit waits until the load has spent all the credit.
func (b *billing) awaitNoCredit() {
	const body = `{"domain":"saas","limit":"credits","caller":"` + prepaidCustomer + `"}`
	allSpent := fmt.Sprintf(`"used":%d,"allow":%[1]d`, b.credit)
	testbed.Await(b.t, "the credit is spent", func() bool {
		answer, _ := b.replicas[0].callAPI(http.MethodPost, "/v1/usage/show", body)
		return strings.Contains(answer, allSpent)
	})
}

// checkCredit wants no more served than was paid for.
func (b *billing) checkCredit() {
	served := b.servedOnCredit.Load()
	if served == 0 || served > b.credit {
		b.t.Errorf("%d requests were served on a credit of %d", served, b.credit)
	}
	b.t.Logf("%d requests were served on a credit of %d", served, b.credit)
}

// quotas has the allowance of each customer that has one, as in the example's directory.
var quotas = map[string]int64{"acme": 100, "globex": 1_000_000, "initech": 10}

// impliedNotices returns the notices that the history calls for, and those of a balance that is spent.
func (b *billing) impliedNotices() []announcement {
	implied := []announcement{
		{customerPeriod: customerPeriod{customer: prepaidCustomer}, threshold: "20", credit: b.credit},
		{customerPeriod: customerPeriod{customer: prepaidCustomer}, threshold: "0", credit: b.credit},
	}
	for _, row := range b.history("month") {
		period := customerPeriod{customer: row.Caller[0], end: row.End.UnixMilli()}
		for _, percent := range []int64{80, 100} {
			if 100*row.Used >= percent*quotas[period.customer] {
				implied = append(implied, announcement{customerPeriod: period, threshold: strconv.FormatInt(percent, 10) + "%"})
			}
		}
	}
	return implied
}

// checkNotices wants each notice that the stored usage implies to be delivered, under one id.
func (b *billing) checkNotices() {
	var implied []announcement
	undelivered := func() []announcement {
		b.mu.Lock()
		defer b.mu.Unlock()
		return slices.DeleteFunc(slices.Clone(implied), func(a announcement) bool { return len(b.attempts[a]) >= 2 })
	}
	defer func() {
		for _, missing := range undelivered() {
			b.t.Errorf("%v was not delivered", missing)
		}
	}()
	testbed.Await(b.t, "every notice has been delivered", func() bool {
		implied = b.impliedNotices() // The last refunds may still be on their way.
		return len(undelivered()) == 0
	})
	if !slices.ContainsFunc(implied, func(a announcement) bool { return a.threshold == "100%" }) {
		b.t.Error("no quota ran out")
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	for got, ids := range b.attempts {
		if len(slices.Compact(slices.Clone(ids))) != 1 {
			b.t.Errorf("%v came under the ids %v", got, ids)
		}
	}
	// A count can reach a threshold, and fall below it again by a refund.
	b.t.Logf("%d notices came, of which the stored usage implies %d", len(b.attempts), len(implied))
}
