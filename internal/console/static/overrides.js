// Lifts, blocks and other overrides: the forms that set them, and the list of those in force.

import * as api from './api.js';
import {ask, choice, field} from './dialog.js';
import {button, buttonRow, card, note, span, table} from './dom.js';
import {callerLinks, clock, legible, number, quoted, relative} from './format.js';

/** @import {Override, View} from './types.js' */

/**
 * @typedef {object} Target Whom a write is for.
 * @property {string | string[]} caller As the API is to be given it: a value, which may be a key, or a count's values.
 * @property {string} name As the operator is to read it.
 * @property {string} [limit] Without it, all of the caller's limits.
 * @property {boolean} [isUnknown] No count has the caller.
 */

const maxRows = 50;
const hourMillis = 3_600_000;
const spans = [['1 hour', 1], ['15 minutes', 0.25], ['8 hours', 8], ['1 day', 24], ['7 days', 168], ['30 days', 720]];

/** @param {Target} target */
export const describe = ({name, limit}) => `${limit ?? 'every limit'} for ${name}`;

export const newCallerChoice = () => choice('No count has this caller. It is', 'new_caller',
  [['a key, an address or a name in the directory', ''], ['a new name, which may be stored in the clear', 'yes']]);

/** The fields of both a lift and a block. @param {Target} target */
function commonFields({isUnknown}) {
  const exact = field('Until (UTC)', {name: 'until', type: 'datetime-local'});
  const length = choice('For', 'hours', [...spans.map(([text, hours]) => [text, String(hours)]), ['Until…', '']]);
  exact.hidden = true;
  length.onchange = event => {
    exact.hidden = event.target.value !== '';
    exact.control.required = !exact.hidden;
  };
  return [
    field('Reason', {name: 'reason', required: true, maxLength: 200, placeholder: 'Others will read it in Changes'}),
    length,
    exact,
    isUnknown && newCallerChoice(),
  ];
}

/** @param {View} view @param {Target} target @param {Record<string, string>} values Of commonFields. */
function commonBody({domain}, {caller, limit}, {reason, hours, until, new_caller}) {
  const end = hours ? new Date(api.now() + hours * hourMillis) : new Date(`${until}Z`);
  end.setUTCMilliseconds(0);
  return {domain, caller, limit, reason, until: end.toISOString(), new_caller: Boolean(new_caller)};
}

/** @param {View} view @param {Target} target */
export function lift(view, target) {
  const allowField = field('Allow', {name: 'allow', type: 'number', min: 1, placeholder: 'Unlimited'});
  ask(view, {
    title: `Lift ${describe(target)}`,
    effect: 'Every replica follows within a second. The policy applies again when the time is up.',
    fields: [commonFields(target), target.limit && allowField],
    verb: 'Lift',
    async write(values) {
      const body = commonBody(view, target, values);
      if (values.allow) {
        await api.post('overrides/set', {...body, allow: Number(values.allow)});
      } else {
        await api.post('overrides/lift', body);
      }
      return `Lifted ${describe(target)} until ${clock(body.until)} UTC.`;
    },
  });
}

/** @param {View} view @param {Target} target */
export function block(view, target) {
  ask(view, {
    title: `Block ${describe(target)}`,
    effect: `Within a second, every request of this caller that meets ${target.limit ?? 'a limit'} is refused.`,
    fields: commonFields(target),
    verb: 'Block',
    isDangerous: true,
    async write(values) {
      const body = commonBody(view, target, values);
      await api.post('overrides/block', body);
      return `Blocked ${describe(target)} until ${clock(body.until)} UTC.`;
    },
  });
}

/** @param {View} view @param {Override[]} overrides @param {string} subject Names them. */
function remove(view, overrides, subject) {
  ask(view, {
    title: `Remove ${subject}`,
    effect: 'The policy applies again within a second. What the caller has spent still counts.',
    verb: 'Remove',
    async write() {
      for (const {limit, caller} of overrides) {
        await api.post('overrides/remove', {domain: view.domain, limit, caller}).catch(ignoreNotFound);
      }
      return `Removed ${subject}.`;
    },
  });
}

/** An override may have ended, or been removed, since the page showed it. @param {api.Problem} problem */
function ignoreNotFound(problem) {
  if (problem.status !== 404) {
    throw problem;
  }
}

/** @param {Override} override */
function effect({lifted, allow, rate}) {
  if (lifted) {
    return span('good', 'lifted');
  }
  if (allow === 0 || rate === 0) {
    return span('bad', 'blocked');
  }
  return [allow && `allow ${number(allow)}`, rate && `rate ${number(rate)}`].filter(Boolean).join(', ');
}

/**
 * Lists all the overrides of the caller or, if that is undefined, the domain's first few. It is false if there are none.
 * @param {View} view @param {string} [caller]
 */
export async function overridesCard(view, caller) {
  const query = {domain: view.domain, caller, max: caller === undefined ? maxRows : undefined};
  // Not every kind of policy has overrides. If the store is down, another card says so.
  /** @type {{overrides: Override[], total: number}} */
  const {overrides, total} = await api.post('overrides/find', query).catch(() => ({overrides: [], total: 0}));
  if (total === 0) {
    return false;
  }

  const removeButton = (text, some, subject) => {
    return view.isAdmin && buttonRow(button(text, `Remove ${subject}`, () => remove(view, some, subject)));
  };
  const subjectOf = ({limit, caller}) => `the override of ${limit} for ${caller.map(legible).join(', ') || 'everyone'}`;
  const isOneCallers = caller !== undefined && overrides.length > 1;
  return card('Overrides in force',
    table(overrides.slice(0, maxRows), [
      {name: 'caller', cell: one => callerLinks(view.domain, one.caller)},
      {name: 'limit', cell: one => one.limit},
      {name: 'is', cell: effect},
      {name: 'ends', cell: one => relative(one.until)},
      {name: 'reason', className: 'wide', cell: one => quoted(one.reason ?? '')},
      {name: '', cell: one => removeButton('Remove', [one], subjectOf(one))},
    ]),
    total > maxRows && note(`And ${number(total - maxRows)} more. Find a caller to see its own.`),
    isOneCallers && removeButton('Remove all', overrides, `all ${overrides.length} overrides`));
}
