// The Overview: is anyone refused, who, by which limit, and are the replicas well?

import * as api from './api.js';
import {card, element, heading, note, span, table} from './dom.js';
import {clock, hourAndMinute, number, percent, sum} from './format.js';
import {overridesCard} from './overrides.js';
import {partialWarning, refusalsCard, topCard} from './refusals.js';
import {replicasCard, replicaWarnings} from './replicas.js';

/** @import {Overview, View} from './types.js' */

const maxRefusals = 10;
/** The charts leave out the time before any traffic, but have at least this many bars. */
const minBars = 15;

/** @param {View} view */
export async function overviewPage(view) {
  const {domain} = view;
  /** @type {[Overview, Element | false]} */
  const [overview, overrides] = await Promise.all([
    api.post('overview', {domain}),
    overridesCard(view),
  ]);
  const hasTraffic = sum(overview.total.requests) > 0;
  const since = hourAndMinute(overview.callers_since);
  return [
    heading(domain, span('faint', `Live, as of ${clock(overview.time)}. Times are UTC.`)),
    partialWarning(overview),
    replicaWarnings(overview.replicas),
    hasTraffic ? [
      totals(overview, since),
      element('div', {className: 'tables'},
        topCard(`Most refused since ${since}`, domain, overview.refused, 'Nobody was refused.'),
        topCard(`Busiest since ${since}`, domain, overview.busiest, 'Nobody called.'),
        overview.shadowed.length > 0 && topCard(`Refused in shadow since ${since}`, domain, overview.shadowed, '')),
      await charts(overview),
      element('div', {className: 'tables'}, limitsCard(overview), refusalsCard(domain, overview.refusals, maxRefusals)),
    ] : card('No requests in the last hour',
      note(`They appear here within seconds, once Envoy or your application asks about the domain ${domain}.`)),
    overrides,
    replicasCard(overview.replicas),
  ];
}

/** @param {Overview} overview @param {string} since */
function totals({total, start, step_seconds, callers_since}, since) {
  const firstRecent = Math.floor((Date.parse(callers_since) - Date.parse(start)) / 1000 / step_seconds);
  const recent = counts => sum(counts.slice(Math.max(firstRecent, 0)));
  const tile = (count, label, color = '') => element('div', {}, element('b', {}, span(color, number(count))), label);

  const requests = recent(total.requests);
  const refused = recent(total.refused);
  const refusedInHour = sum(total.refused);
  return element('div', {className: 'totals'},
    tile(requests, `requests since ${since}`),
    tile(refused, `refused (${percent(refused, requests)})`, refused > 0 ? 'bad' : ''),
    tile(recent(total.shadowed), 'refused in shadow'),
    tile(refusedInHour, `refused in the last hour (${percent(refusedInHour, sum(total.requests))})`));
}

/** @param {Overview} overview */
function charts({total, limits, start, step_seconds}) {
  const first = Math.min(total.requests.findIndex(count => count > 0), total.requests.length - minBars);
  const byLimit = series => limits.map(limit => ({limit: limit.name, counts: limit[series].slice(first)}));
  return api.drawCharts({
    start: new Date(Date.parse(start) + first * step_seconds * 1000),
    step_seconds,
    requests: total.requests.slice(first),
    refused: byLimit('refused'),
    shadowed: byLimit('shadowed'),
  });
}

/** @param {Overview} overview */
function limitsCard({limits}) {
  const mostRefusedFirst = limits.toSorted((a, b) => sum(b.refused) - sum(a.refused));
  return card('By limit, in the last hour', table(mostRefusedFirst, [
    {name: 'refused', className: 'figure', cell: limit => number(sum(limit.refused))},
    {name: 'in shadow', className: 'figure', cell: limit => number(sum(limit.shadowed))},
    {name: 'applied', className: 'figure', cell: limit => number(sum(limit.requests))},
    {name: 'limit', cell: limit => limit.name},
  ], {empty: 'No limit applied to any request.', rankBy: limit => sum(limit.refused)}));
}
