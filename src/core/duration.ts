import { usageError } from './error.js';
import { quote } from './text.js';

const UNITS: Readonly<Record<string, number>> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const PART = /(\d+(?:\.\d+)?)(ms|[dhms])/g;

/** Milliseconds from `90s`, `1h30m` or `30d`. A bare whole number is seconds, as in kubectl. */
export function parseDuration(text: string, label: string): number {
  if (/^\d+$/.test(text)) return Number(text) * 1000;
  if (text === '' || text.replace(PART, '') !== '') {
    throw usageError(`${label} ${quote(text)} is not a duration`, 'Write it like 30s, 10m, 1h30m or 7d.');
  }
  return [...text.matchAll(PART)].reduce((sum, [, count, unit = '']) => sum + Number(count) * (UNITS[unit] ?? 0), 0);
}

/** The two largest units of a duration, such as `3h 20m`. The sign is dropped. */
export function formatDuration(ms: number): string {
  if (Math.abs(ms) < 1000) return `${Math.round(Math.abs(ms))}ms`;
  const seconds = Math.round(Math.abs(ms) / 1000);
  const counts = [seconds / 86_400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const first = counts.findIndex((count) => count > 0);
  return counts
    .map((count, index) => (count > 0 ? `${count}${'dhms'.charAt(index)}` : ''))
    .slice(first, first + 2)
    .join(' ')
    .trim();
}

/** RFC 3339 in whole seconds, as Kubernetes writes a time. */
export function formatTime(moment: Date | number): string {
  return new Date(moment).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** A moment and its distance from now: `2026-03-01T12:00:00Z (in 3h 20m)`. */
export function formatMoment(moment: Date, now: number): string {
  const distance = formatDuration(moment.getTime() - now);
  const relative = moment.getTime() >= now ? `in ${distance}` : `${distance} ago`;
  return `${formatTime(moment)} (${relative})`;
}
