// The Caller page: where one caller stands in every limit, what was refused, and what an admin can do about it.

import * as api from './api.js';
import {button, element, heading, note, warning} from './dom.js';
import {callerLinks, commonest, legible} from './format.js';
import {historyCard} from './history.js';
import {block, lift, overridesCard} from './overrides.js';
import {partialWarning, refusalsCard, topCard} from './refusals.js';
import {addCredit, reset, standingCard, verdict} from './standing.js';

/** @import {Overview, Usage, View} from './types.js' */
/** @import {Target} from './overrides.js' */

const maxRefusals = 15;

/** @param {string} value */
const isHash = value => /^(#|sha256:)/.test(value);

/** It also takes a network. @param {string} value */
const isIPv6 = value => /^[\da-f]*:[\da-f:./]+$/i.test(value);

/** @param {Usage} count */
const callerOf = count => count.caller;

/** Returns the callers of the counts that are per one value. @param {Usage[]} usage */
const soleValues = usage => usage.filter(count => count.caller.length === 1).flatMap(callerOf);

/** @param {View} view */
export async function callerPage(view) {
  const {domain, caller} = view;
  if (caller === null) {
    return chooser(view);
  }

  /** @type {{usage: Usage[], failure?: api.Problem}} */
  const {usage, failure} = await api.post('usage/show', {domain, caller}).catch(keepGoing);
  const target = targetOf(caller, usage);
  if (target.stored === caller && usage.some(count => count.used > 0)) {
    view.putCallerInAddress();
  }

  /** @type {[Overview, Element | false, Element | false]} */
  const [overview, overrides, history] = await Promise.all([
    api.post('overview', {domain, caller}),
    overridesCard(view, caller),
    !failure && historyCard(domain, target.caller),
  ]);

  // With no caller, the overview has every caller's rows.
  const ownRows = rows => rows.filter(row => caller || row.values.length === 0);
  const refused = ownRows(overview.refused);
  const canChange = view.isAdmin && caller !== '' && !failure;
  return [
    heading(element('bdi', {}, target.name), canChange && [
      firstCreditButtons(view, target, usage),
      button('Lift all…', 'Lift every limit', () => lift(view, target)),
      button('Block all…', 'Block every limit', () => block(view, target)),
      button('Reset all…', 'Reset every limit', () => reset(view, target)),
    ]),
    target.caller !== caller && note('What you typed counts as this caller. Each form names whom it acts on.'),
    verdict(usage, refused),
    partialWarning(overview),
    failure ? warning('alarm', 'The counts cannot be shown', note(failure.message)) : standingCard(view, usage),
    overrides,
    element('div', {className: 'tables'}, refusalsCard(domain, ownRows(overview.refusals), maxRefusals), history),
  ];
}

/**
 * Offers credit for the balances that have no row, as when the caller has never had any.
 * @param {View} view @param {Target} target @param {Usage[]} usage
 */
function firstCreditButtons(view, target, usage) {
  const unlisted = view.balances.filter(limit => !usage.some(count => count.limit === limit));
  return unlisted.map(limit => {
    return button(`Add credit to ${limit}…`, `Add credit to ${limit}`, () => addCredit(view, {...target, limit}));
  });
}

/**
 * Lets the page show the rest when the server answers that it cannot show the counts, as while the store is down.
 * @param {api.Problem} failure
 */
function keepGoing(failure) {
  if (failure.status !== 400 && failure.status !== 503) {
    throw failure;
  }
  return {usage: [], failure};
}

/**
 * Says whom the operator has found.
 * @param {string} caller @param {Usage[]} usage @returns {Target & {stored: string}}
 */
function targetOf(caller, usage) {
  const stored = storedName(caller, usage);
  return {
    caller: isHash(stored) ? caller : stored,
    stored,
    name: legible(stored) || 'everyone',
    isUnknown: caller !== '' && usage.length === 0,
  };
}

/**
 * An IPv6 address is stored as its network, and a key as a hash or as its owner's name.
 * @param {string} caller @param {Usage[]} usage
 */
function storedName(caller, usage) {
  const values = usage.flatMap(callerOf);
  if (values.length === 0 || values.includes(caller)) {
    return caller;
  }
  // A count that is per several values also has those of other callers.
  const alike = values.filter(isIPv6(caller) ? isIPv6 : isHash);
  return commonest(soleValues(usage)) ?? commonest(alike) ?? commonest(values);
}

/** The page before a caller is chosen. @param {View} view */
async function chooser({domain}) {
  /** @type {Overview} */
  const overview = await api.post('overview', {domain});
  return [
    heading('Find a caller'),
    note('Type a name, a key or an address in the box above. Or see the counts that ',
      callerLinks(domain, []), ' shares.'),
    partialWarning(overview),
    topCard('Refused in the last minutes', domain, overview.refused, 'Nobody was refused.'),
  ];
}
