import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** One declaration of a `.d.ts` file. tsc writes each from the start of a line, with its members indented. */
const DECLARATION = /^(?:export )?(?:declare )?(?:interface|class|type|function|const) (\w+).*(?:\n(?: .*|[}\]].*))*/gm;

function read(file: string): string {
  // As the source has them, without what the build adds for exactOptionalPropertyTypes.
  return readFileSync(file, 'utf8')
    .replace(/^ *\/\*\*[\s\S]*?\*\/\n/gm, '')
    .replace(/(\?: )(?:\((.*)\)|(.*)) \| undefined;$/gm, '$1$2$3;')
    .replace(/\{ \[Name in keyof (\w+)\].*? \}/g, 'Partial<$1>');
}

/** The files from which `file` exports everything. */
function passedOn(file: string): string[] {
  return [...read(file).matchAll(/^export \* from '(.*)\.js'/gm)].map(([, from]) =>
    join(dirname(file), `${from}.d.ts`),
  );
}

/** Where a name that `file` uses is declared, and how. Nothing for a name of Node or of another package. */
function find(file: string, name: string): { file: string; text: string } | undefined {
  const source = read(file);
  // A type and a constant may share a name.
  const text = [...source.matchAll(DECLARATION)].flatMap(([whole, own]) => (own === name ? whole : [])).join('\n');
  if (text) return { file, text };
  const from = new RegExp(
    `^(?:import|export) (?:type )?\\{[^}]*\\b${name}\\b[^}]*\\} from '(\\.[^']*)\\.js'`,
    'm',
  ).exec(source)?.[1];
  const sources = from ? [join(dirname(file), `${from}.d.ts`)] : passedOn(file);
  return sources.map((each) => find(each, name)).find(Boolean);
}

/** The doc comment of a name that `file` exports. */
export function commentOf(file: string, name: string): string | undefined {
  const source = readFileSync(find(file, name)?.file ?? file, 'utf8');
  return new RegExp(`(/\\*\\*(?:(?!\\*/)[^])*\\*/)\\nexport (?:declare )?\\w+ ${name}\\b`).exec(source)?.[1];
}

/** The names that an entry point exports, types included. */
export function exportedNames(file: string): string[] {
  const source = read(file);
  const listed = [...source.matchAll(/^export (?:type )?\{([^}]*)\}/gm)].flatMap(([, names = '']) => names.split(','));
  const declared = [...source.matchAll(/^export (?:declare )?\w+ (\w+)/gm)].map(([, name = '']) => name);
  return [
    ...listed.map((name) => name.replace(/\btype /, '').trim()),
    ...declared,
    ...passedOn(file).flatMap(exportedNames),
  ].filter(Boolean);
}

/** `Type.member: type`, where the members of a nested object carry their whole path. */
function describeMembers(name: string, lines: readonly string[]): string[] {
  const path = [name];
  return lines.flatMap((line) => {
    const [, indent = '', member = '', key = ''] = /^( +)(?:readonly )?((\w+).*)/.exec(line) ?? [];
    if (!member) return [];
    path.splice(indent.length / 4, Infinity, key);
    return `${path.slice(0, -1).join('.')}.${member}`;
  });
}

/** One line for each declaration and each member, for these names and for every type that they mention. */
export function describeDeclarations(file: string, names: readonly string[], seen = new Set<string>()): string[] {
  return names.flatMap((name) => {
    const found = find(file, name);
    // The codes have a record of their own.
    if (!found || name === 'ErrorCode' || seen.has(found.file + name)) return [];
    seen.add(found.file + name);
    const lines = found.text.replace(/^(?:export )?(?:declare )?/, '').split('\n');
    const mentioned = found.text.match(/\b[A-Z]\w+/g) ?? [];
    return [
      lines[0]?.replace(/ \{$/, '') ?? '',
      ...describeMembers(name, lines.slice(1)),
      ...describeDeclarations(found.file, mentioned, seen),
    ];
  });
}
