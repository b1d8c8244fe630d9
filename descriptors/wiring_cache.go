package descriptors

import (
	"maps"
	"strings"
	"sync"
	"sync/atomic"
)

// maxWirings is the most wirings that a Wirings holds.
const maxWirings = 256

// Wirings is a cache of parsed wirings. All calls from one Envoy config have the same wiring text, so the text is
// parsed once and the calls share one *Wiring. When the cache is full, it forgets all that it holds.
//
// The zero value is ready, and it is safe for concurrent use. Looking up a known text takes no lock.
type Wirings struct {
	// byText points to a map that never changes. A writer stores a new map in its place.
	byText  atomic.Pointer[map[string]*Wiring]
	writeMu sync.Mutex
}

// parse returns the wiring that a text describes, from the cache if it is there.
func (ws *Wirings) parse(text string) (*Wiring, error) {
	if wiring := ws.cached()[text]; wiring != nil {
		return wiring, nil
	}

	ws.writeMu.Lock()
	defer ws.writeMu.Unlock()
	cached := ws.cached()
	if wiring := cached[text]; wiring != nil {
		return wiring, nil // Another call added it while this one waited for the lock.
	}

	// The text shares its memory with a call that holds credentials, which the cache must not keep alive.
	text = strings.Clone(text)
	wiring, err := parseWiring(text)
	if err != nil {
		return nil, err
	}

	next := map[string]*Wiring{text: wiring}
	if len(cached) < maxWirings {
		maps.Copy(next, cached)
	}
	ws.byText.Store(&next)
	return wiring, nil
}

// cached returns the present map, which is nil at first. The map must not be changed.
func (ws *Wirings) cached() map[string]*Wiring {
	if byText := ws.byText.Load(); byText != nil {
		return *byText
	}
	return nil
}
