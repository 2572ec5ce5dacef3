// Checks of options, for callers without types. An option that was ignored could mean acting as someone else.
import * as v from 'valibot';
import { KubecredError, usageError } from './error.js';
import { nearestName } from './nearest.js';
import { quote } from './text.js';

/** What an option must be, in words and as a schema. */
export type OptionType = readonly [expected: string, schema: v.GenericSchema];

const text = v.pipe(v.string(), v.excludes('\0'));
const filled = v.pipe(text, v.nonEmpty());

export const TEXT: OptionType = ['a string', text];
export const TEXTS: OptionType = ['a list of strings', v.array(text)];
/** For a value that may come from an unset shell variable. */
export const NAME: OptionType = ['text that is not empty', filled];
export const NAMES: OptionType = ['a list of names', v.array(filled)];
export const FLAG: OptionType = ['true or false', v.boolean()];
export const MILLISECONDS: OptionType = ['a number of milliseconds', v.pipe(v.number(), v.minValue(0))];

/** An option that is left out passes. valibot's own issue would quote the value, so it is not used. */
export function checkTypes<Options extends object>(
  options: Options,
  [expected, schema]: OptionType,
  ...names: readonly (keyof Options & string)[]
): void {
  const name = names.find((each) => !v.is(v.nullish(schema), options[each]));
  if (name) throw usageError(`the option ${name} must be ${expected}`, `Pass ${expected}, or leave it out.`);
}

/** Every option of a function. As a record, the compiler reports one that is left out. */
export type OptionNames<Options> = Readonly<Record<keyof Options, true>>;

/** Throws unless `options` is an object with none but these names. `owner` is what takes them, such as `connect`. */
export function checkNames(options: unknown, names: Readonly<Record<string, true>>, owner: string): void {
  // A promise, a URL or a Map has no names of its own, and would pass for no options at all.
  if (Object.prototype.toString.call(options) !== '[object Object]') {
    const isPromise = typeof options === 'object' && options !== null && 'then' in options;
    const fix = isPromise ? 'This is a promise: await it first.' : `It takes: ${Object.keys(names).join(', ')}.`;
    throw usageError(`the options of ${owner} must be an object`, fix);
  }
  for (const field in options as object) {
    if (Object.hasOwn(names, field)) continue;
    const nearest = nearestName(field, Object.keys(names));
    const summary = `${owner} has no option ${quote(field)}${nearest ? `; the nearest is ${nearest}` : ''}`;
    const fix = nearest ? `Write ${nearest}, or leave it out.` : `It takes: ${Object.keys(names).join(', ')}.`;
    throw new KubecredError('usage', summary, { fix, details: { field } });
  }
}
