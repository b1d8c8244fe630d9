package engine

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/step"
)

// A ticket is a signed receipt for a user of the HTTP API, who could forge a bare receipt. It is the base64url of:
// a version byte, a random id, the expiry in 8 bytes, the domain, a zero byte, the receipt, and an HMAC of all that.
// The expiry is in Unix milliseconds, big-endian. The HMAC is SHA-256's, cut short. The base64url has no padding.
const (
	ticketVersion    = 1
	ticketIDSize     = 12
	ticketHeaderSize = 1 + ticketIDSize + 8
	ticketMACSize    = 16

	// ticketLife is how long a ticket lasts, in milliseconds, unless its slots last longer.
	ticketLife = 60 * 60_000
	// ticketKeyLife is how long a replica uses the signing key before it reads the key again, in milliseconds.
	// Rereading lets replicas agree on a key after the store has lost it.
	ticketKeyLife = 1_000
)

// ticketKey is the key that all replicas sign with, as this replica last read it.
type ticketKey struct {
	secret string
	until  int64
}

// Ticket wraps a receipt in a ticket, which expires, cannot be forged, and settles only once, on any replica.
// An error is the store's.
func (dom Domain) Ticket(ctx context.Context, receipt *model.Receipt, now int64) (string, error) {
	var id [ticketIDSize]byte
	_, _ = rand.Read(id[:]) // It never fails.
	expiry := max(now+ticketLife, receipt.SlotsUntil)

	ticket := make([]byte, 0, ticketHeaderSize+len(dom.Name)+1+len(receipt.Data)+ticketMACSize)
	ticket = append(ticket, ticketVersion)
	ticket = append(ticket, id[:]...)
	ticket = binary.BigEndian.AppendUint64(ticket, uint64(expiry))
	ticket = append(ticket, dom.Name...)
	ticket = append(ticket, 0)
	ticket = append(ticket, receipt.Data...)

	mac, err := dom.engine.sign(ctx, ticket, now)
	if err != nil {
		return "", err
	}
	return base64.RawURLEncoding.EncodeToString(append(ticket, mac...)), nil
}

// SettleTicket is Domain.Settle for a ticket, which names its own domain. Repeating it changes nothing.
func (e *Engine) SettleTicket(ctx context.Context, ticket string, outcome *model.Outcome, now int64) error {
	signed, err := e.verify(ctx, ticket, now)
	if err != nil {
		return err
	}
	id := signed[1 : 1+ticketIDSize]
	expiry := int64(binary.BigEndian.Uint64(signed[1+ticketIDSize:]))
	domainName, receipt, _ := bytes.Cut(signed[ticketHeaderSize:], []byte{0})
	if expiry <= now {
		return model.BadInput("the ticket has expired")
	}

	domain, err := e.Domain(string(domainName))
	if err != nil {
		return err
	}
	guard := step.Cell{Key: fmt.Appendf(nil, "#ticket:%x", id), End: expiry}
	return domain.settleOnce(ctx, guard, receipt, outcome, now)
}

// verify decodes a ticket and checks its HMAC. It returns the bytes that the HMAC covers.
func (e *Engine) verify(ctx context.Context, ticket string, now int64) ([]byte, error) {
	raw, err := base64.RawURLEncoding.DecodeString(ticket)
	if err != nil || len(raw) < ticketHeaderSize+ticketMACSize {
		return nil, model.BadInput("the ticket is damaged; send it as /v1/check gave it")
	}
	if raw[0] != ticketVersion {
		return nil, model.BadInput("the ticket is damaged, or comes from a newer version of Turnike")
	}

	macStart := len(raw) - ticketMACSize
	signed := raw[:macStart]
	mac, err := e.sign(ctx, signed, now)
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(mac, raw[macStart:]) {
		return nil, model.BadInput("the ticket is damaged, or was not issued on this store")
	}
	return signed, nil
}

func (e *Engine) sign(ctx context.Context, message []byte, now int64) ([]byte, error) {
	secret, err := e.ticketSecret(ctx, now)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(message)
	return mac.Sum(nil)[:ticketMACSize], nil
}

// ticketSecret returns the key that is in the store. While the store fails, it returns the last key that it read.
func (e *Engine) ticketSecret(ctx context.Context, now int64) (string, error) {
	last := e.ticketKey.Load()
	if last != nil && now < last.until {
		return last.secret, nil
	}

	// Offering the last key puts it back if the store has lost it, so that unsettled tickets stay valid.
	offer := rand.Text()
	if last != nil {
		offer = last.secret
	}
	secret, err := e.store.GetOrSet(ctx, "ticket-key", offer)
	if err != nil {
		e.log.storeError(err, now)
		if last == nil {
			return "", err
		}
		secret = last.secret
	}
	e.ticketKey.Store(&ticketKey{secret: secret, until: now + ticketKeyLife})
	return secret, nil
}
