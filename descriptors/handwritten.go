package descriptors

import "github.com/turnike/turnike/internal/model"

// configTraits is the set of things that one call shows about the hand-written config that made it. Such a config
// sends no wiring text, so its Wiring is inferred from these.
type configTraits uint16

const (
	sendsAddress configTraits = 1 << iota
	sendsMethod
	sendsHost
	sendsPath
	sendsBody
	sendsIdentity
	wantsLogs
	overExtProc

	// traitSets is the number of different sets of the traits above.
	traitSets = 1 << iota
)

func (t configTraits) has(trait configTraits) bool { return t&trait != 0 }

// handWrittenWirings has the wiring for every set of traits, so that reading a call allocates none.
var handWrittenWirings = func() *[traitSets]Wiring {
	var wirings [traitSets]Wiring
	for traits := range wirings {
		wirings[traits] = inferWiring(configTraits(traits))
	}
	return &wirings
}()

// handWrittenWiring returns the shared wiring of hand-written configs that have these traits.
func handWrittenWiring(traits configTraits) *Wiring {
	return &handWrittenWirings[traits]
}

// inferWiring returns the wiring of a hand-written config. Such a config tells how a request ends only over ext_proc.
func inferWiring(traits configTraits) Wiring {
	w := Wiring{LogsLimit: traits.has(wantsLogs), OverExtProc: traits.has(overExtProc)}

	if traits.has(sendsAddress) {
		w.Facts = append(w.Facts, model.Fact{Kind: model.FactAddress})
	}
	if traits.has(sendsMethod) {
		w.Facts = append(w.Facts, model.Fact{Kind: model.FactMethod})
	}
	if traits.has(sendsHost) {
		w.Facts = append(w.Facts, model.Fact{Kind: model.FactHost})
	}
	if traits.has(sendsPath) {
		w.Facts = append(w.Facts, model.Fact{Kind: model.FactPath})
	}

	// A header that the config leaves out cannot be told from one that the client did not send, so every header
	// counts as sent.
	w.AllOf = []model.FactKind{model.FactHeader}
	if traits.has(sendsIdentity) {
		w.AllOf = append(w.AllOf, model.FactIdentity)
	}
	if traits.has(sendsBody) {
		w.AllOf = append(w.AllOf, model.FactBody)
	}
	if traits.has(overExtProc) {
		w.AllOf = append(w.AllOf, model.FactReport, model.FactResponseHeader, model.FactResponseBody, model.FactBodyEdit)
	}
	return w
}
