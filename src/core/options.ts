// Checks of options, for callers without types. An option that was ignored could mean acting as someone else.
import * as v from 'valibot';
import { usageError } from './error.js';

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
