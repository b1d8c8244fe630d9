package policy_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomCondition joins some tests with &&, || and !.
func randomCondition(random *rand.Rand, tests []string, depth int) string {
	if depth == 0 || random.IntN(4) == 0 {
		return tests[random.IntN(len(tests))]
	}
	left, right := randomCondition(random, tests, depth-1), randomCondition(random, tests, depth-1)
	return fmt.Sprintf([]string{"(%s && %s)", "(%s || %s)", "(!(%s) && %s)", "(!(%s) || %s)"}[random.IntN(4)], left, right)
}

// A denial's condition is random. Another limit, which refuses nothing, has a random one too.
func TestNoOtherReadingOfARequestEscapesARandomCondition(t *testing.T) {
	tests := []string{
		"method == 'GET'", "method in ['PUT', 'DELETE']", "method != 'POST'", "path == '/a/one'", "path.startsWith('/a/')",
		"path.endsWith('/two')", "path.matches('^/[ab]/(one|two)$')", "params.name == 'one'", "'b' in path.split('/')",
	}
	otherTests := append([]string{"method == 'HEAD'", "path.endsWith('.json')", "path.contains('/A/')"}, tests...)
	random := rand.New(rand.NewPCG(1, 2))

	denied := 0
	for range 60 {
		part, rest := randomCondition(random, tests, 1), randomCondition(random, tests, 2)
		other := randomCondition(random, otherTests, 2)
		policy := func(when string) string {
			return fmt.Sprintf(`
let: {part: %q}
limits:
  - {name: a, route: "/*/{name}", when: %q, deny: true}
  - {name: b, when: %q, allow: 1000/day}`, part, when, other)
		}
		inline, named := start(t, policy("("+part+") && "+rest)), start(t, policy("part && "+rest))

		for _, method := range []string{"GET", "PUT", "POST"} {
			for _, path := range []string{"/a/one", "/a/two", "/b/one", "/c/three"} {
				isDenied := inline.decide(request(method+" "+path)).RefusedBy == "a"
				spellings := []string{method + " " + strings.ToUpper(path), method + " " + path + ".json", "POST " + path + "?_method=" + method}
				if method == "GET" {
					spellings = append(spellings, "HEAD "+path, "HEAD "+path+".json")
				}
				for _, spelling := range spellings {
					got := inline.decide(request(spelling)).RefusedBy
					if isDenied && got == "" {
						t.Errorf("%s %s is denied, and %s is admitted, by%s", method, path, spelling, policy(part+" && "+rest))
					}
					if withLet := named.decide(request(spelling)).RefusedBy; withLet != got {
						t.Errorf("%s is refused by %q, and with a let by %q, under%s", spelling, got, withLet, policy("part && "+rest))
					}
				}
				if isDenied {
					denied++
				}
			}
		}
	}
	if denied < 100 {
		t.Errorf("only %d requests were denied, so little was tried", denied)
	}
}
