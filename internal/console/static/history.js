// What a caller was served in past periods.

import * as api from './api.js';
import {card, note, span, table} from './dom.js';
import {callerLinks, dateAndTime, number} from './format.js';

/** @import {Period} from './types.js' */

const maxPeriods = 24;
// Reading history scans the store. So an answer is kept for a while, and one that is late fills in its card.
const minKeepMillis = 60_000;
const restFactor = 10;
const patienceMillis = 100;

/** @type {{subject: string, expires: number, periods: Promise<Period[] | Error>} | undefined} */
let kept;

/** @param {string} domain @param {string} caller */
export async function historyCard(domain, caller) {
  if (caller === '') {
    return false; // To the API, no caller means all callers.
  }
  const subject = JSON.stringify([domain, caller]);
  if (kept?.subject !== subject || performance.now() > kept.expires) {
    kept = startReading(subject, {domain, caller});
  }
  const finished = kept.periods.then(periods => cardOf(domain, periods));
  const impatience = new Promise(resolve => setTimeout(resolve, patienceMillis));
  return await Promise.race([finished, impatience]) ?? placeholderFor(finished);
}

/** @param {Promise<Element>} finished */
function placeholderFor(finished) {
  const placeholder = card('History', note('Reading…'));
  // It may not be in the page yet, so it keeps its place and takes the other's content.
  finished.then(done => placeholder.replaceChildren(...done.childNodes));
  return placeholder;
}

/** @param {string} domain @param {Period[] | Error} periods */
function cardOf(domain, periods) {
  const failed = periods instanceof Error;
  return card('History', failed ? note(`Nothing to show: ${periods.message}.`) : list(domain, periods));
}

/** The longer a reading takes, the longer it is kept. @param {string} subject @param {object} body */
function startReading(subject, body) {
  const began = performance.now();
  const periods = api.postForLines('usage/history', body).catch(problem => problem);
  const reading = {subject, expires: Infinity, periods};
  periods.then(() => {
    const took = performance.now() - began;
    reading.expires = performance.now() + Math.max(minKeepMillis, restFactor * took);
  });
  return reading;
}

/** @param {string} domain @param {Period[]} periods */
function list(domain, periods) {
  const newestFirst = periods.toSorted((a, b) => Date.parse(b.end) - Date.parse(a.end));
  return table(newestFirst.slice(0, maxPeriods), [
    {name: 'served', className: 'figure', cell: period => number(period.used)},
    {name: 'limit', cell: ({limit, caller}) => [limit, caller.length > 1 && [' ', callerLinks(domain, caller)]]},
    {name: 'from', cell: period => dateAndTime(period.start)},
    {name: 'until', className: 'wide', cell: period => dateAndTime(period.end)},
    {name: '', cell: period => !period.final && span('faint', 'so far')},
  ], {empty: 'Nothing was served in the periods that are kept.', rankBy: period => period.used});
}
