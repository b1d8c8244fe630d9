package diff

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnike/turnike/internal/model"
)

// compareEnvoyConfig returns at most one change, which says how Envoy's generated config differs and in which order
// to deploy it and the policy.
func compareEnvoyConfig(old, edited *model.Needs) []Change {
	oldDuties := envoyDuties(old)
	editedDuties := envoyDuties(edited)
	if edited.MaxDelay > old.MaxDelay { // A timeout that is longer than needed does no harm.
		delay := time.Duration(edited.MaxDelay) * time.Millisecond
		editedDuties = append(editedDuties, fmt.Sprintf("let a request wait %v for its turn", delay))
	}
	added := strings.Join(without(editedDuties, oldDuties), "; ")
	dropped := strings.Join(without(oldDuties, editedDuties), "; ")

	var change Change
	switch {
	case added != "" && dropped != "":
		change = breakingf("Envoy needs new config, to: %s. That config would no longer: %s. Deploy in three steps: "+
			"Envoy config for a policy that has the limits of both, then the new policy, then its Envoy config",
			added, dropped)
	case added != "":
		change = breakingf("Envoy needs new config, to: %s. Deploy Envoy's config first, then the policy", added)
	case dropped != "":
		change = notef("Envoy need no longer: %s. Deploy the policy first, then Envoy's config", dropped)
		// Most leftover duties are harmless. But with its old config Envoy still asks about the old hosts, and still
		// refuses in an outage.
		change.Breaking = !slices.Equal(old.Hosts, edited.Hosts) || old.RefusesInOutage != edited.RefusesInOutage
	default:
		return nil
	}
	return []Change{change}
}

// envoyDuties lists what generated Envoy config does for a policy, in sorted phrases that can follow "to".
func envoyDuties(needs *model.Needs) []string {
	duties := slices.Concat(requestDuties(needs), bodyDuties(needs), responseDuties(needs))
	slices.Sort(duties)
	return duties
}

func requestDuties(needs *model.Needs) []string {
	var duties []string
	if len(needs.Hosts) == 0 {
		duties = append(duties, "ask about every host")
	}
	for _, host := range needs.Hosts {
		duties = append(duties, "ask about the host "+host)
	}
	for _, fact := range needs.Facts {
		duties = append(duties, "send "+fact.String())
	}
	for _, header := range needs.UpstreamHeaders {
		duties = append(duties, "guard the request header "+header)
	}
	if needs.Preflights {
		duties = append(duties, "look for a body in preflights")
	}
	if needs.Lengths {
		duties = append(duties, "look for bodies of no stated length")
	}
	if needs.Slots {
		duties = append(duties, "give each request an id")
	}
	return duties
}

func bodyDuties(needs *model.Needs) []string {
	if needs.MaxBody <= 0 {
		return nil
	}
	duties := []string{fmt.Sprintf("buffer bodies of up to %d bytes", needs.MaxBody)}
	if !needs.ShadowBodies {
		duties = append(duties, "buffer bodies of unknown length")
	}
	if needs.IgnoreCase {
		duties = append(duties, "match body routes in any letter case")
	}
	if needs.FormatSuffix {
		duties = append(duties, "match body routes with any format suffix")
	}
	return duties
}

func responseDuties(needs *model.Needs) []string {
	var duties []string
	for _, status := range needs.Statuses {
		duties = append(duties, fmt.Sprintf("answer with the status %d", status))
	}
	for _, header := range needs.ClientHeaders {
		duties = append(duties, "set the response header "+header)
	}
	if needs.ReportsLostDecisions {
		duties = append(duties, "report requests that got no answer")
	}
	if needs.RefusesInOutage {
		duties = append(duties, "refuse while Turnike is away")
	}
	return duties
}
