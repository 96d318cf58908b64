import { createLogUpdate } from 'log-update';
import type { Status } from '../client.js';
import { indent, nextAttempt, partName, partText, stepName, stepTime, tree, waitOf } from './render.js';
import { printable, say } from './terminal.js';

/** Shows work in progress on stderr. */
export interface View {
  update(statuses: Status[], open: number): void;
  finish(status: Status): void;
  say(text: string): void;
  close(): void;
}

/** A tree that is redrawn in place. */
export function liveView(): View {
  const screen = createLogUpdate(process.stderr, { showCursor: true });
  const block = (status: Status): string => {
    const wait = waitOf(status.run);
    const next = nextAttempt(status.run);
    return [status.id, ...tree(status).map(indent), ...(wait ? [indent(next ? `${wait} (${next})` : wait)] : [])].join(
      '\n',
    );
  };
  const keep = (text: string): void => {
    screen.clear();
    say(text);
  };
  return {
    update(statuses, open) {
      const more = open > statuses.length && statuses.length > 0 ? [`and ${open - statuses.length} more`] : [];
      // What is taller than the terminal cannot be erased.
      const lines = printable([...statuses.map(block), ...more].join('\n')).split('\n');
      if (statuses.length > 0) screen(lines.slice(0, (process.stderr.rows || 40) - 4).join('\n'));
    },
    finish: (status) => keep(block(status)),
    say: keep,
    close: () => screen.done(),
  };
}

/** A line for each thing that is new, for logs. */
export function plainView(): View {
  const told = new Map<string, string>();
  const tell = (id: string, subject: string, text: string | undefined): void => {
    if (text !== undefined && told.get(`${id} ${subject}`) !== text) say(`${id}: ${text}`);
    if (text !== undefined) told.set(`${id} ${subject}`, text);
  };
  const show = ({ id, run, parts = [] }: Status): void => {
    for (const step of run?.progress?.steps ?? []) {
      const key = `${id} step ${stepName(step)}`;
      if (step.state === 'failed' || told.get(key) === 'done' || told.get(key) === step.state) continue;
      told.set(key, step.state);
      say(`${id}: ${stepName(step)}${step.state === 'done' ? ` (${stepTime(step)})` : ' ...'}`);
    }
    for (const part of parts)
      tell(id, part.id, part.state === 'Pending' ? undefined : `${partName(part)}: ${partText(part)}`);
    tell(id, 'wait', waitOf(run));
  };
  return { update: (statuses) => statuses.forEach(show), finish: show, say, close: () => undefined };
}
