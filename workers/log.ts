import type { Logger as TemporalLogger, LogLevel } from '@temporalio/worker';
import { destination, pino, stdTimeFunctions, type Logger } from 'pino';
import { escapeControls } from '../api/escape.js';
import { messageOf } from '../api/problem.js';

/** JSON lines on stderr. */
export function createLog(level: string): Logger {
  const options = {
    level,
    hooks: { streamWrite: escapeControls },
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  return pino(options, destination({ dest: 2, sync: true }));
}

/** The SDK's lines, with the workflow ID where they have one. Of an error only the message is kept. */
export function temporalLogger(log: Logger): TemporalLogger {
  const write = (level: LogLevel, message: string, meta: Record<string, unknown> = {}): void => {
    // A lifecycle's queue has activities only, by design.
    if (message.startsWith('No workflows registered')) return;
    const { error, taskToken: _, ...rest } = meta;
    // At INFO the SDK tells of little but its own start and stop.
    const ours = level === 'WARN' ? 'warn' : level === 'ERROR' ? 'error' : level === 'INFO' ? 'debug' : 'trace';
    if (log.isLevelEnabled(ours))
      log[ours]({ ...rest, ...(error !== undefined && { error: messageOf(error) }) }, message);
  };
  const at = (level: LogLevel) => (message: string, meta?: Record<string, unknown>) => write(level, message, meta);
  return { log: write, trace: at('TRACE'), debug: at('DEBUG'), info: at('INFO'), warn: at('WARN'), error: at('ERROR') };
}
