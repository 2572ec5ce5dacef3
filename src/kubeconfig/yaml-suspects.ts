const SUSPECTS: readonly (readonly [RegExp, string])[] = [
  [/^\s*```/, 'is a Markdown code fence'],
  [/^\s*\/\//, 'is a // comment, which neither YAML nor JSON has'],
  [/^(?:<{7}|={7}|>{7})/, 'is the mark of a merge conflict'],
  [/[\u00a0\u202f]/, 'holds a non-breaking space, as text copied from a web page may'],
];

/** A parser often fails a few lines after the cause, and its messages for these are unclear. */
export function suspectsNear(text: string, line: number): string[] {
  const first = Math.max(line - 4, 1);
  return text
    .split('\n', line)
    .slice(first - 1)
    .flatMap((content, index) =>
      SUSPECTS.flatMap(([shape, words]) => (shape.test(content) ? `Line ${first + index} ${words}` : [])),
    );
}
