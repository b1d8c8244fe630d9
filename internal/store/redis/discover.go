package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/rueidis"
)

const (
	// Each round asks the URL's servers, and this many of those that they named.
	peersAsked = 3
	// Once one server has answered, the others have this long.
	answerGrace = 50 * time.Millisecond
)

var (
	errSentinel   = errors.New("asking Sentinel for the master")
	errIsSentinel = errors.New("the server is a Sentinel")
	errNoCluster  = errors.New("the server is not part of a Cluster")
	errNoSlots    = errors.New("the Cluster has assigned no slots")
	errNoAnswer   = errors.New("no server has answered")
)

// view is one server's account of where the keys are.
type view struct {
	// epoch rises with each failover.
	epoch   int64
	cluster bool
	spans   []span
	peers   []string
	err     error
}

// span is a run of Cluster slots and its master. Without a Cluster, one span has them all.
type span struct {
	first, last int64
	addr        string
}

// discovery asks servers where the keys are, and believes the highest epoch. A silent server does not hold it up.
// It is for one goroutine.
type discovery struct {
	*target
	peers   []string
	sources map[string]*source
}

type source struct {
	client rueidis.Client
	busy   atomic.Bool
}

func (d *discovery) look() view {
	known := slices.Concat(d.addrs, d.peers)
	for addr, s := range d.sources {
		if !slices.Contains(known, addr) {
			go s.client.Close()
			delete(d.sources, addr)
		}
	}
	views, asked := make(chan view, len(known)), 0
	for _, addr := range known[:min(len(known), len(d.addrs)+peersAsked)] {
		if s := d.source(addr); s.busy.CompareAndSwap(false, true) {
			asked++
			go func() {
				v := d.ask(s.client, addr)
				s.busy.Store(false)
				views <- v
			}()
		}
	}
	best := bestView(views, asked)
	if best.err == nil {
		slices.Sort(best.peers)
		d.peers = slices.DeleteFunc(slices.Compact(best.peers), func(addr string) bool { return slices.Contains(d.addrs, addr) })
	}
	rand.Shuffle(len(d.peers), func(i, j int) { d.peers[i], d.peers[j] = d.peers[j], d.peers[i] })
	return best
}

func bestView(views <-chan view, n int) view {
	best := view{err: errNoAnswer}
	var grace <-chan time.Time
	for range n {
		select {
		case v := <-views:
			if v.err == nil && grace == nil {
				best, grace = v, time.After(answerGrace)
			} else if v.err == nil && v.epoch > best.epoch || best.err != nil && remedy(best.err) == "" {
				best = v
			}
		case <-grace:
			return best
		}
	}
	return best
}

func (d *discovery) source(addr string) *source {
	if d.sources[addr] == nil {
		l, db := d.login, d.db
		if d.master != "" {
			l, db = d.sentinelLogin, 0
		}
		d.sources[addr] = &source{client: d.client(addr, l, db, fewCalls)}
	}
	return d.sources[addr]
}

func (d *discovery) close() {
	for _, s := range d.sources {
		go s.client.Close()
	}
}

func (t *target) ask(c rueidis.Client, addr string) view {
	ctx, cancel := context.WithTimeout(context.Background(), t.patience())
	defer cancel()
	if t.master != "" {
		v := askSentinel(ctx, c, t.master)
		if v.err != nil {
			v.err = fmt.Errorf("%w: %w", errSentinel, v.err)
		}
		return v
	}
	protocol := "3"
	if t.resp2 {
		protocol = "2"
	}
	// HELLO tells the mode, and no ACL can deny it. A proxy may lack it.
	hello, err := c.Do(ctx, c.B().Arbitrary("HELLO", protocol).Build()).AsMap()
	if err != nil && !strings.Contains(err.Error(), "unknown command") && !strings.HasPrefix(err.Error(), "NOPROTO") {
		return view{err: err}
	}
	field := hello["mode"]
	switch mode, _ := field.ToString(); {
	case mode == "cluster":
		return askCluster(ctx, c, addr)
	case mode == "sentinel":
		return view{err: errIsSentinel}
	case t.cluster:
		return view{err: errNoCluster}
	}
	return view{spans: []span{{0, lastSlot, addr}}}
}

func askSentinel(ctx context.Context, c rueidis.Client, name string) (v view) {
	// During a failover only the second command has the new master's address. It follows the first, so it is never older than the epoch.
	replies := c.DoMulti(ctx, c.B().Arbitrary("SENTINEL", "MASTER", name).Build(),
		c.B().SentinelGetMasterAddrByName().Master(name).Build(), c.B().SentinelSentinels().Master(name).Build())
	state, stateErr := replies[0].AsStrMap()
	master, masterErr := replies[1].AsStrSlice()
	others, othersErr := replies[2].ToArray()
	if v.err = cmp.Or(stateErr, masterErr, othersErr); v.err != nil {
		return v
	}
	if v.epoch, v.err = strconv.ParseInt(state["config-epoch"], 10, 64); v.err != nil || len(master) != 2 {
		return view{err: errBadReply}
	}
	v.spans = []span{{0, lastSlot, net.JoinHostPort(master[0], master[1])}}
	for _, other := range others {
		if fields, err := other.AsStrMap(); err == nil {
			v.peers = append(v.peers, net.JoinHostPort(fields["ip"], fields["port"]))
		}
	}
	return v
}

func askCluster(ctx context.Context, c rueidis.Client, from string) view {
	replies := c.DoMulti(ctx, c.B().ClusterInfo().Build(), c.B().ClusterSlots().Build())
	info, infoErr := replies[0].ToString()
	runs, runsErr := replies[1].ToArray()
	if err := cmp.Or(infoErr, runsErr); err != nil {
		return view{err: err}
	}
	v := view{cluster: true}
	v.epoch, _ = strconv.ParseInt(infoField(info, "cluster_current_epoch"), 10, 64) // Without one, any view will do.
	for _, run := range runs {
		// A run is its first and last slot, its master, and its replicas.
		fields, _ := run.ToArray()
		if len(fields) < 3 {
			return view{err: errBadReply}
		}
		first, firstErr := fields[0].AsInt64()
		last, lastErr := fields[1].AsInt64()
		if firstErr != nil || lastErr != nil {
			return view{err: errBadReply}
		}
		for i, node := range fields[2:] {
			if addr := nodeAddr(node, from); addr != "" {
				if v.peers = append(v.peers, addr); i == 0 {
					v.spans = append(v.spans, span{first, last, addr})
				}
			}
		}
	}
	if len(v.spans) == 0 {
		return view{err: errNoSlots}
	}
	slices.SortFunc(v.spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	return v
}

// nodeAddr is empty if the Cluster does not know the node's address.
func nodeAddr(node rueidis.RedisMessage, from string) string {
	fields, _ := node.ToArray()
	if len(fields) < 2 {
		return ""
	}
	name, _ := fields[0].ToString() // None stands for the host that was asked.
	port, err := fields[1].AsInt64()
	if err != nil || name == "?" {
		return ""
	}
	return net.JoinHostPort(cmp.Or(name, host(from)), strconv.FormatInt(port, 10))
}

func infoField(info, name string) string {
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
