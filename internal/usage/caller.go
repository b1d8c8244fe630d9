package usage

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/policy/cellkey"
	"github.com/turnike/turnike/internal/policy/expr"
)

// secretIDPrefix starts the id of a row in a secret table.
const secretIDPrefix = "sha256:"

// secretID returns the id under which a secret table has a credential.
func secretID(credential string) string {
	return fmt.Sprintf("%s%x", secretIDPrefix, sha256.Sum256([]byte(credential)))
}

// storedPart is a value as one part of a key's caller holds it.
type storedPart struct {
	text string
	// possible is false if the part can never have that value.
	possible bool
}

func (p storedPart) isInTheClear() bool {
	return !cellkey.IsHashed(p.text) && !strings.HasPrefix(p.text, secretIDPrefix)
}

// asPart returns a value that an operator gave, as one expression of a limit's per would store it.
func (c *Counts) asPart(part *expr.Expr, value string) storedPart {
	if value == "" || cellkey.IsHashed(value) && !part.IsAddress {
		return storedPart{text: value, possible: true}
	}

	if c.spansCallers(part, value) {
		return storedPart{}
	}

	isSecretID, isPublic := c.policy.Env.Knows(value)
	if part.SecretID && !strings.HasPrefix(value, secretIDPrefix) {
		value = secretID(value)
	} else if isSecretID && !isPublic && !part.FromClient && !part.Is(expr.Row) {
		return storedPart{} // The value is a credential, and this part would store it in the clear.
	}

	var frame expr.Frame
	c.policy.Env.Assume(&frame, []*expr.Expr{part}, []string{value})
	text, present, err := cellkey.AppendPart(nil, c.policy, part, &frame)
	if err == nil && present {
		return storedPart{text: string(text), possible: true}
	}

	// A secret row may have left the directory while its count lives on.
	wasRow := part.Is(expr.Row) && strings.HasPrefix(value, secretIDPrefix)
	return storedPart{text: string(cellkey.AppendText(nil, value)), possible: wasRow}
}

// spansCallers reports whether a value is a network that holds more than one of the addresses that a part counts per.
func (c *Counts) spansCallers(part *expr.Expr, value string) bool {
	network, err := netip.ParsePrefix(value)
	if err != nil || !part.IsAddress {
		return false
	}
	if network.Addr().Unmap().Is4() {
		return !network.IsSingleIP()
	}
	return network.Bits() < c.policy.IPv6Prefix
}

// keyOf returns the key of a caller's own count in a limit. values has one value for each part of the limit's per.
func (c *Counts) keyOf(limitName string, values []string) (cellkey.Key, error) {
	limits, err := c.limitsNamed(cmp.Or(limitName, "(none)"))
	if err != nil {
		return cellkey.Key{}, err
	}
	limit := limits[0]
	if len(values) != len(limit.Per) {
		return cellkey.Key{}, model.BadInput("%s counts per [%s], so its caller has %d values, not %d",
			limit.Name, limit.PerText(), len(limit.Per), len(values))
	}

	parts := make([]string, len(values))
	for i, value := range values {
		if c.spansCallers(limit.Per[i], value) {
			return cellkey.Key{}, model.BadInput("%s is a network, and %s counts each IPv4 address and each IPv6 /%d apart; "+
				"name one of those or, for the whole network, add a rule with `when: ip.within('%[1]s')` to the policy",
				value, limit.Name, c.policy.IPv6Prefix)
		}
		stored := c.asPart(limit.Per[i], value)
		if !stored.possible {
			return cellkey.Key{}, model.BadInput("%s counts per %s, and the caller is not a value of that",
				limit.Name, limit.Per[i].Source)
		}
		parts[i] = stored.text
	}
	return cellkey.Key{Limit: limit, Suffix: cellkey.Own, Caller: strings.Join(parts, ",")}, nil
}

// StoredCaller returns a caller's values as a limit stores them, and so as Show gives them. It does not ask the store.
func (c *Counts) StoredCaller(limitName string, values []string) ([]string, error) {
	key, err := c.keyOf(limitName, values)
	if err != nil {
		return nil, err
	}
	return cellkey.CallerValues(key.Limit, key.Caller), nil
}

// OverrideID returns the id of the row, in the directory's table of overrides, that gives a caller another allowance.
func (c *Counts) OverrideID(limitName string, values []string) (string, error) {
	key, err := c.keyOf(limitName, values)
	if err != nil {
		return "", err
	}
	if key.Limit.Kind == policy.Balance {
		return "", model.BadInput("%s is a balance, which has no allowance to override; add credit instead", limitName)
	}
	if kind := key.Limit.Kind; kind.IsPause() {
		return "", model.BadInput("%s is %s, which has no allowance to override; reset it instead", limitName, kind)
	}
	return cellkey.OverrideID(key.Limit, []byte(key.Caller)), nil
}

// SplitOverrideID undoes OverrideID. It gives the limit's present name, or the stored one if the limit is gone.
func (c *Counts) SplitOverrideID(id string) (limitName string, values []string) {
	storedName, values := cellkey.SplitOverrideID(id)
	for _, limit := range c.policy.AllLimits {
		if limit.Kind != policy.Deny && limit.StoredName() == storedName {
			return limit.Name, values
		}
	}
	return storedName, values
}
