package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/turnike/turnike/internal/api"
	"github.com/turnike/turnike/internal/loader"
	"github.com/turnike/turnike/internal/policy"
	"github.com/turnike/turnike/internal/step"
)

type creditCmd struct {
	Add creditAddCmd `cmd:"" help:"Add to a caller's balance, once for each id."`
}

func (*creditCmd) Help() string {
	return new(creditAddCmd).Help()
}

type creditAddCmd struct {
	domainArg
	Limit           string   `arg:"" help:"The balance's name."`
	CallerAndAmount []string `arg:"" name:"caller-and-amount" sep:"none" help:"A value for each expression in the limit's per, and then the amount."`
	ID              string   `name:"id" required:"" help:"Names the top-up, as a payment's id does. Repeating it adds nothing."`
	newCallerFlag
	clientFlags
}

func (*creditAddCmd) Help() string {
	return `Example:
  turnike credit add shop credits acme 5000 --id payment-1042`
}

func (c *creditAddCmd) Run() error {
	last := len(c.CallerAndAmount) - 1
	amount, err := strconv.ParseInt(c.CallerAndAmount[last], 10, 64)
	if err != nil {
		// The argument is not repeated, since it may be a key.
		return fmt.Errorf("the last argument must be the amount, as a whole number from 1 to %d", step.Max)
	}

	answer, err := c.client().Post("/v1/credit/add", api.CreditCall{
		Count:     api.Count{Domain: c.Domain, Limit: c.Limit, Caller: c.CallerAndAmount[:last]},
		Amount:    amount,
		ID:        c.ID,
		NewCaller: c.NewCaller,
	})
	if err != nil {
		return err
	}
	var credited api.CreditAnswer
	if err := answer.Decode(&credited); err != nil {
		return err
	}
	verdict := "Added."
	if !credited.Added {
		verdict = "This id was added before, so nothing has changed."
	}
	return c.printDone(answer, fmt.Sprintf("%s The balance is %d.", verdict, credited.Balance))
}

// creditFlag is for the commands that decide on an empty store, where no caller has credit.
type creditFlag struct {
	Credit map[string]int64 `placeholder:"LIMIT=N" help:"The credit that every caller starts with in a balance. Repeats."`
}

// giveCredit applies the flag to sets of policies, any of which may be nil. It warns of a balance that it leaves empty.
func (f *creditFlag) giveCredit(sets ...*loader.Set) error {
	var policies []*policy.Policy
	for _, set := range sets {
		if set == nil {
			continue
		}
		for _, loaded := range set.Policies {
			if loaded.Own != nil {
				policies = append(policies, loaded.Own.Policy)
			}
		}
	}

	for name, amount := range f.Credit {
		if amount < 0 || amount > step.Max {
			return fmt.Errorf("--credit %s: the amount must be from 0 to %d", name, step.Max)
		}
		found := false
		for _, p := range policies {
			found = p.StartWithCredit(name, amount) || found
		}
		if !found {
			return fmt.Errorf("--credit %s: no policy has a balance of that name", name)
		}
	}

	for _, p := range policies {
		for _, limit := range p.AllLimits {
			if _, given := f.Credit[limit.Name]; limit.Kind == policy.Balance && !given {
				fmt.Fprintf(os.Stderr, "warning: the balance %s is empty; fill it with --credit %[1]s=N\n", limit.Name)
			}
		}
	}
	return nil
}
