// Package syntax has the keys of Turnike's policy language, as types that yamlsrc decodes a file into.
// The decoder and the JSON Schema both come from the types' tags. Package policy gives the keys their meaning.
package syntax

import "github.com/turnike/turnike/internal/yamlsrc"

type value = yamlsrc.Value

// Policy is a whole file.
type Policy struct {
	At              value
	Domain          value                                   `key:"domain" need:"" doc:"The policy's name, which Envoy sends with each call."`
	Hosts           []value                                 `key:"hosts" doc:"The hosts that Envoy asks this policy about; *.example.com matches those below it. The default is all."`
	Shadow          value                                   `key:"shadow" doc:"A condition. Where it holds, the policy counts as usual and the client sees nothing of it."`
	Outage          value                                   `key:"outage" is:"enum local pass refuse" doc:"What limits do while the store is down, unless they say otherwise. The default is local."`
	Partition       value                                   `key:"partition" doc:"An expression that every limit counts per, such as the customer. It spreads the counts over a Redis Cluster, and must have one value for a request."`
	AcceptReset     value                                   `key:"accept_reset" is:"int 0 1000000000" doc:"Raise it to accept an edit that starts counts of a day or more again, or ends overrides."`
	IPv6Prefix      value                                   `key:"ipv6_prefix" is:"int 1 128" doc:"How many bits of an IPv6 address make one caller. The default is 64."`
	Paths           Paths                                   `key:"paths" doc:"How the upstream reads paths."`
	WholeToken      value                                   `key:"whole_token" is:"bool" doc:"Whether the upstream takes all that follows Authorization's scheme as the token. By default a known key beside other words is refused."`
	Routes          []yamlsrc.Entry[[]value]                `key:"routes" doc:"Names for routes and for lists of them."`
	Bodies          *Bodies                                 `key:"bodies" doc:"Where expressions can read the request's JSON body."`
	Tables          []yamlsrc.Entry[Table]                  `key:"tables" doc:"The directory's tables."`
	Identity        []yamlsrc.Entry[Identity]               `key:"identity" doc:"What the auth filters in Envoy found out about the caller. Expressions read it as identity.NAME."`
	Events          []yamlsrc.Entry[Event]                  `key:"events" doc:"Things that Envoy never sees, and the application asks about."`
	Let             []yamlsrc.Entry[value]                  `key:"let" doc:"Named expressions. Each sees those above it."`
	Limits          []Rule                                  `key:"limits" need:"" doc:"Limits, and blocks of them."`
	Headers         []value                                 `key:"headers" doc:"The header sets that report each limit. The default is [ietf, x-ratelimit]."`
	HeaderSets      []yamlsrc.Entry[[]yamlsrc.Entry[value]] `key:"header_sets" doc:"Header sets of your own: names, and text with ${…}."`
	Refusals        []yamlsrc.Entry[Refusal]                `key:"refusals" doc:"Named answers to a request that is refused."`
	JSONContentType value                                   `key:"json_content_type" doc:"The content type of JSON refusals. The default is application/json."`
	CORS            *CORS                                   `key:"cors" doc:"Which web pages can read refusals and rate-limit headers."`
	Upstream        []Upstream                              `key:"upstream" doc:"Headers and JSON fields that the upstream gets on admitted requests."`
	Page            Page                                    `key:"page" doc:"The words of the public page that turnike docs writes."`
}

// CORS is the top-level `cors`.
type CORS struct {
	At      value
	Origins []value `key:"origins" need:"" doc:"Such as https://app.example.com, https://*.example.com, or * for all. Their preflights spend no quota."`
}

// Page is the top-level `page`.
type Page struct {
	Title  value                  `key:"title" doc:"The page's heading."`
	Intro  value                  `key:"intro" doc:"Markdown that opens the page."`
	Advice value                  `key:"advice" doc:"Markdown that ends it, on how a client should behave."`
	Words  []yamlsrc.Entry[value] `key:"words" doc:"For an expression as the policy writes it, what the page says in its place."`
	Tiers  []Tier                 `key:"tiers" doc:"Kinds of caller, whose allowances the page works out."`
}

// Tier is one of a page's `tiers`.
type Tier struct {
	At     value
	Name   value                  `key:"name" doc:"What the page calls this tier."`
	Assume []yamlsrc.Entry[value] `key:"assume" doc:"Expressions, such as lets, and the values that they have in this tier."`
	Table  value                  `key:"table" doc:"A table that is public, each row of which is a tier."`
	As     value                  `key:"as" doc:"The expression that gives a row of that table."`
}

// Paths is the top-level `paths`.
type Paths struct {
	Prefix       value `key:"prefix" doc:"What every route starts with, such as /api/v1."`
	EncodedSlash value `key:"encoded_slash" is:"enum unknown slash text" doc:"How the upstream reads %2F. By default a path is refused where that matters."`
	IgnoreCase   value `key:"ignore_case" is:"bool" doc:"Whether the upstream matches paths in any letter case. By default a path is refused where that matters."`
	FormatSuffix value `key:"format_suffix" is:"bool" doc:"Whether the upstream serves /login.json as /login. By default such a path meets the limits of both, or is refused where that would not be safe."`
	FinalNewline value `key:"final_newline" is:"enum unknown text" doc:"How the upstream reads %0A at the end of a path. By default a path is refused where that matters."`
}

// Bodies is the top-level `bodies`.
type Bodies struct {
	At           value
	Routes       []value `key:"routes" need:"" doc:"The routes whose bodies Envoy buffers."`
	Multipart    []value `key:"multipart" doc:"Those of the routes on which a multipart/form-data body passes unread. On the others it is refused."`
	RepeatedKeys value   `key:"repeated_keys" is:"enum unknown last" doc:"Which value of a repeated key the upstream reads. By default a body is refused where that matters."`
	Rank         value   `key:"rank" is:"int 1 255" doc:"The rank of the refusal of a larger body. The default is 1."`
	Max          value   `key:"max" doc:"The largest body that may be sent on them. The default is 256KiB."`
}

// Table is one of `tables`.
type Table struct {
	Secret value                  `key:"secret" is:"bool" doc:"Whether the ids are credentials, which are only ever kept as hashes."`
	Fields []yamlsrc.Entry[value] `key:"fields" is:"enum string int double bool list date" doc:"The type of each attribute that a row may have."`
}

// Identity is one part of `identity`.
type Identity struct {
	At       value
	Claim    []value `key:"claim" doc:"A claim of the token that jwt_authn verified, or the path to one inside others."`
	Metadata []value `key:"metadata" doc:"A namespace of dynamic metadata, then the path to a value in it."`
	Header   value   `key:"header" doc:"A header that an auth filter sets. A client's own never counts."`
	Entry    value   `key:"entry" doc:"An entry of your own descriptors that names the caller and is no credential."`
	Type     value   `key:"type" is:"enum string int double bool list" doc:"The default is string. A list is of strings; a header is split at commas."`
	Secret   value   `key:"secret" is:"bool" doc:"Whether it is a credential, which is only ever stored as a hash."`
}

// Event is one of `events`.
type Event struct {
	Attributes []yamlsrc.Entry[value] `key:"attributes" is:"enum string int double bool json" doc:"The type of each attribute."`
	Optional   []value                `key:"optional" doc:"The attributes that may be left out."`
	As         value                  `key:"as" doc:"A route whose limits the event shares. Its attributes fill the route's captures."`
	Refuse     value                  `key:"refuse" doc:"The refusal that replaces any which waiting can lift."`
}

// Selector says what a rule, or an entry of `upstream`, applies to.
type Selector struct {
	Route      []value `key:"route" doc:"Applies on any of these routes, by name or written out, such as POST /invoices/{id}."`
	Except     []value `key:"except" doc:"Does not apply on these routes."`
	Host       []value `key:"host" doc:"Applies on any of these hosts; *.example.com matches those below it."`
	Event      []value `key:"event" doc:"Applies to these events. With route, it applies to either."`
	Descriptor []value `key:"descriptor" doc:"Applies to each descriptor that has all these entries, each written key or key=value."`
	When       value   `key:"when" doc:"Applies where this condition holds."`
}

// Settings holds what a block hands down to the limits inside it.
type Settings struct {
	Per     []value                `key:"per" doc:"What has a count of its own. With none, all share one."`
	Cost    value                  `key:"cost" doc:"How much a request spends. The default is 1, or a descriptor's hits_addend."`
	Rank    value                  `key:"rank" is:"int 1 255" doc:"The lowest rank with a refusal answers. The default is 1."`
	Window  value                  `key:"window" is:"enum clock first-use sliding" doc:"When windows open. The default is clock."`
	Zone    value                  `key:"zone" doc:"The time zone of calendar days, weeks and months. The default is UTC."`
	Renews  value                  `key:"renews" doc:"When a caller's days, weeks or months begin: a date, a time or, for months, a day of the month. With none, they follow the calendar."`
	Timeout value                  `key:"timeout" doc:"When a slot is freed at the latest."`
	Spend   value                  `key:"spend" is:"enum admitted if-room always" doc:"Whether a refused request spends, and is charged, too. The default is admitted."`
	Refund  value                  `key:"refund" doc:"A condition on the response that gives back what the request took."`
	Charge  value                  `key:"charge" doc:"What to spend when the request has ended: a number, or a condition for 1."`
	Reserve value                  `key:"reserve" doc:"What a request in flight holds until its charge is known. The default is its possible charge."`
	Shadow  value                  `key:"shadow" doc:"A condition. Where it holds, the limit counts and never refuses."`
	Outage  value                  `key:"outage" is:"enum local pass refuse" doc:"What the limit does while the store is down. The default is local: each replica decides alone."`
	Sync    value                  `key:"sync" doc:"Decides from memory, and exchanges counts with Redis this often, such as 1s."`
	Keep    value                  `key:"keep" doc:"How long the usage of a window's ended periods is kept, such as 400d, or 0 for no history."`
	Delay   value                  `key:"delay" doc:"A request that would fit in a bucket within this time, such as 2s, waits for its turn."`
	Refuse  value                  `key:"refuse" doc:"The refusal that the client gets."`
	With    []yamlsrc.Entry[value] `key:"with" doc:"Text for the refusal and header sets, which read it as with.NAME."`
	Headers []value                `key:"headers" doc:"The header sets that report this limit."`
}

// Rule is a limit or a block.
type Rule struct {
	At   value
	Name value `key:"name" doc:"The limit's name, in headers, logs and stored keys."`
	Was  value `key:"was" doc:"The name that the limit had before, whose counts and overrides it keeps."`
	Selector
	Settings

	Title  value `key:"title" doc:"Starts a section of the public page."`
	Note   value `key:"note" doc:"Markdown about this limit or block, for the public page."`
	Hidden value `key:"hidden" is:"bool" doc:"Leaves this limit or block off the public page."`

	Limits []Rule `key:"limits" doc:"Makes a block, in which every limit that applies counts."`
	First  []Rule `key:"first" doc:"Makes a block, in which only the first entry that applies counts."`

	Allow      value   `key:"allow" doc:"A count for each window, such as 60/minute, 1GiB/24h, plan.quota / month or unlimited / day."`
	Bucket     *Bucket `key:"bucket" doc:"A token bucket."`
	Balance    value   `key:"balance" is:"true" doc:"Spends prepaid credit, which starts at 0 and never resets."`
	Concurrent value   `key:"concurrent" doc:"A cap on requests in flight."`
	Open       value   `key:"open" doc:"A cap on things that stay open until they are released."`
	Cooldown   value   `key:"cooldown" doc:"The time that must pass after each request: 30s, or an expression in seconds."`
	Penalty    value   `key:"penalty" doc:"Refuses for this long once an escalation starts it."`
	Deny       value   `key:"deny" is:"true" doc:"Refuses all that it applies to."`

	Restart   value     `key:"restart" doc:"A condition on the response that starts a cooldown again."`
	Release   value     `key:"release" doc:"The id, read from the response, by which the application releases an open thing."`
	Borrow    value     `key:"borrow" is:"bool" doc:"Admits a cost above the whole allowance, and closes the limit until it is paid off."`
	Escalate  *Escalate `key:"escalate" doc:"Tightens the limit for a caller who keeps running into it."`
	Notify    []value   `key:"notify" doc:"When a webhook is sent: at these shares of a window, such as 80%, or these amounts left of a balance."`
	Otherwise []Rule    `key:"otherwise" doc:"Limits that decide in this one's place when it has no room."`
}

// Bucket is a limit's `bucket`.
type Bucket struct {
	At    value
	Rate  value `key:"rate" need:"" doc:"Tokens a second, or for another period, such as 5/minute."`
	Burst value `key:"burst" need:"" doc:"How many tokens the bucket holds."`
}

// Escalate is a limit's `escalate`.
type Escalate struct {
	At    value
	When  value  `key:"when" doc:"Escalates only where this condition holds."`
	Steps []Step `key:"steps" need:"" doc:"Each step follows from the one before, while that lasts. Windows are counted from 0 when a step begins or ends."`
}

// Step is one of an escalation's `steps`.
type Step struct {
	At    value
	After value `key:"after" need:"" is:"int 1 10000" doc:"How many windows in a row must have a refusal."`
	Allow value `key:"allow" doc:"The count for each window during this step."`
	For   value `key:"for" doc:"How long this step lasts."`
	Start value `key:"start" doc:"The penalty limit that the last step starts."`
}

// Refusal is one of `refusals`.
type Refusal struct {
	At           value
	Status       value                  `key:"status" is:"int 400 599" doc:"The default is 429."`
	Headers      []yamlsrc.Entry[value] `key:"headers" doc:"Names, and text with ${…}. An empty value leaves the header out."`
	RetryAfter   value                  `key:"retry_after" is:"bool" doc:"Whether Retry-After is sent, where waiting helps. The default is true."`
	LimitHeaders value                  `key:"limit_headers" is:"bool" doc:"Whether the limits' header sets are sent. The default is true."`
	Note         value                  `key:"note" doc:"Markdown about this refusal, for the public page."`
	JSON         yamlsrc.Tree           `key:"json" doc:"A JSON body. A string that is one ${…} takes that expression's type."`
	Text         value                  `key:"text" doc:"A plain text body with ${…}."`
	HTML         value                  `key:"html" doc:"An HTML body with ${…}, whose values are escaped."`
}

// Upstream is one entry of `upstream`.
type Upstream struct {
	At value
	Selector
	Headers []yamlsrc.Entry[value] `key:"headers" doc:"Names, and text with ${…}. A client's own values never reach the upstream."`
	Body    []yamlsrc.Entry[value] `key:"body" doc:"Fields to set in the request's JSON, such as a.b, and an expression for each."`
}
