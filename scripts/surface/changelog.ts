// Whatever leaves the public surface must be named in CHANGELOG.md.

/** The name in a line of each part of the record. The first pattern that matches gives it. */
const NAMES: Readonly<Record<string, readonly RegExp[]>> = {
  commands: [/ ([a-z][\w-]*)(?:(?: \[?ARG\S*)+| \(\w+\))?$/, / (-[\w-]+)/],
  json: [/\.(\w+)[^.]*$/, /^doctor: \w+ (\w+)/],
  exports: [/ exports (\w+)$/, /^(\w+(?:\.\w+)+)/, /^\w+ (\w+)/],
};

function nameOf(part: string, line: string): string {
  return NAMES[part]?.map((pattern) => pattern.exec(line)?.[1]).find(Boolean) ?? line;
}

/** Those of the lines that are `gone` whose name does not stand between backticks in the changelog. */
export function findUnannounced(part: string, gone: readonly string[], changelog: string): string[] {
  const announced = new Set(changelog.match(/`[^`\n]+`/g)?.flatMap((span) => span.match(/[\w.-]+/g) ?? []));
  const names = gone.map((line) => nameOf(part, line));
  return gone.flatMap((line, index) => {
    const name = names[index] ?? line;
    // The name of a type stands for its members, if its own declaration has gone too.
    const [type = ''] = name.split('.');
    return announced.has(name) || (announced.has(type) && names.includes(type)) ? [] : `${name}, for: ${line}`;
  });
}
