import type { z } from 'zod';
import { blocked } from './problem.js';

/** Checks outside data once. The error names each field and its rule, and quotes no value. */
export function parseInput<T>(schema: z.ZodType<T>, value: unknown, what: string, fix?: string): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.flatMap(describeIssue).slice(0, 5);
  throw blocked('InvalidInput', `${what} is not valid: ${faults.join('; ')}`, { fix });
}

function describeIssue(issue: z.core.$ZodIssue): string[] {
  if (issue.code === 'invalid_union' && issue.errors.length > 0) {
    // The form with the fewest complaints is the one that was meant.
    const [nearest = []] = issue.errors.toSorted((a, b) => a.length - b.length);
    return nearest.flatMap((inner) => describeIssue({ ...inner, path: [...issue.path, ...inner.path] }));
  }
  return [issue.path.length > 0 ? `${issue.path.join('.')}: ${issue.message}` : issue.message];
}
