package accesslog

import (
	"slices"

	"github.com/turnike/turnike/internal/model"
	"github.com/turnike/turnike/internal/recording"
)

// fixedSlotFacts has the fact that a policy learns from a fixed slot, for those slots that give one by themselves.
var fixedSlotFacts = map[int]model.Fact{
	slotMethod:  {Kind: model.FactMethod},
	slotPath:    {Kind: model.FactPath},
	slotHost:    {Kind: model.FactHost},
	slotAddress: {Kind: model.FactAddress},
}

// setFacts sets entry.Facts. recorded is the line's turnike_request, or the zero value if it has none.
func (p *Parser) setFacts(entry *Entry, recorded *recording.Request) error {
	p.factsKey = p.appendFactsKey(p.factsKey[:0], entry, recorded)
	if facts, ok := p.factsCache[string(p.factsKey)]; ok {
		entry.Facts = facts
		return nil
	}

	facts, err := p.buildFacts(entry, recorded)
	if err != nil {
		return err
	}
	p.factsCache[string(p.factsKey)] = facts
	entry.Facts = facts
	return nil
}

// appendFactsKey appends all that a line's facts depend on: a digit for each slot, and then the recorded facts.
func (p *Parser) appendFactsKey(key []byte, entry *Entry, recorded *recording.Request) []byte {
	for i := range p.slots {
		if p.isKnown(i, entry) {
			key = append(key, '1')
		} else {
			key = append(key, '0')
		}
	}
	return append(key, recorded.Facts...)
}

// isKnown reports whether the line tells what a slot stands for.
// The address is a special case, since it can come from another slot and a logged one may be no IP address.
func (p *Parser) isKnown(slotIndex int, entry *Entry) bool {
	if slotIndex == slotAddress {
		return entry.Request.Address.IsValid()
	}
	return p.slots[slotIndex].isLogged()
}

func (p *Parser) buildFacts(entry *Entry, recorded *recording.Request) (*recording.Facts, error) {
	facts := &recording.Facts{Proxy: model.Proxy{Replayed: true}}
	if p.slots[slotTurnikeRequest].value != "" {
		var err error
		facts, err = recording.ParseFacts(recorded.Facts)
		if err != nil {
			return nil, err
		}
	}

	// How the request ended is known only from the log's own fields, whatever Turnike was told at the time.
	known := slices.DeleteFunc(facts.Proxy.Facts, func(fact model.Fact) bool {
		ofResponse := []model.FactKind{model.FactReport, model.FactResponseHeader, model.FactResponseBody}
		return slices.Contains(ofResponse, fact.Kind)
	})
	hasDuration := p.slots[slotDuration].isLogged() || p.slots[slotRequestTime].isLogged()
	if p.slots[slotStatus].isLogged() && hasDuration {
		known = append(known, model.Fact{Kind: model.FactReport})
	}

	for i := range p.slots {
		if !p.isKnown(i, entry) {
			continue
		}
		for _, fact := range p.factsOfSlot(i) {
			// A redacted request has replaced what the log's fields say of the request, but not of the response.
			if !facts.Redacted || fact.Kind == model.FactResponseHeader {
				known = append(known, fact)
			}
		}
	}
	facts.Proxy.Facts = known
	return facts, nil
}

func (p *Parser) factsOfSlot(slotIndex int) []model.Fact {
	if fact, ok := fixedSlotFacts[slotIndex]; ok {
		return []model.Fact{fact}
	}
	return p.slots[slotIndex].facts
}
