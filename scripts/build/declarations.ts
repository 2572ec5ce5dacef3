// Cuts tsc's declaration files down to the public types. The others mention packages that a user has not installed.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';

/** tsc starts each statement, or the comment before it, at the start of a line, and indents what is inside. */
const STATEMENT = /^(?:\/\*\*[\s\S]*?\*\/\n)?[a-z].*(?:\n[ }\]].*)*/gm;
const DECLARED = /^(?:export )?(?:declare )?(?:interface|class|type|function|const) (\w+)/;
const LIST = /^(?:import|export) (?:type )?\{([^}]*)\} from '(.*)'/;
const NAMESPACE = /^(?:import (?:type )?\* as (\w+)|export \*) from '(.*)'/;
const LOCAL_EXPORT = /^export (?:type )?\{([^}]+)\};/;
const OPTIONAL_MEMBER = /^( +readonly \w+\?: )(.*);$/gm;
const INSTALLED = /^(?:node:|@kubernetes\/client-node$)/;

const withoutComments = (text: string): string => text.replace(/\/\*\*[\s\S]*?\*\/\n?/g, '');
const namesIn = (list: string): string[] => list.split(',').map((item) => item.replace(/\btype /, '').trim());

/**
 * Under exactOptionalPropertyTypes, an optional member takes `undefined` only if its type says so. Every option may be
 * `undefined`, and so may every optional field of a result.
 */
function allowUndefined(code: string): string {
  return code
    .replace(OPTIONAL_MEMBER, (_, name: string, type: string) =>
      type.startsWith('(') ? `${name}(${type}) | undefined;` : `${name}${type} | undefined;`,
    )
    .replace(/\bPartial<(\w+)>/g, '{ [Name in keyof $1]?: $1[Name] | undefined }');
}

/** Copies from the folder `source` to `target` what `entryPoints` export, and every type that those mention. */
export function copyPublicDeclarations(source: string, target: string, entryPoints: readonly string[]): void {
  const kept = new Map<string, Set<string>>();
  const statementsOf = (file: string): string[] => readFileSync(file, 'utf8').match(STATEMENT) ?? [];

  /** `*` keeps every statement of the file. */
  const keep = (file: string, name: string): void => {
    const names = kept.get(file) ?? new Set();
    if (names.has(name)) return;
    kept.set(file, names.add(name));
    const follow = (from: string, next: string): void => {
      if (from.startsWith('.')) keep(join(dirname(file), from.replace(/\.js$/, '.d.ts')), next);
      else if (!INSTALLED.test(from)) throw new Error(`The public type ${next} in ${file} comes from ${from}`);
    };
    for (const code of statementsOf(file).map(withoutComments)) {
      const isWhole = name === '*' && code.startsWith('export');
      const [, list, from = ''] = LIST.exec(code) ?? [];
      const [, alias, module] = NAMESPACE.exec(code) ?? [];
      if (list !== undefined) {
        for (const item of namesIn(list)) if (item && (isWhole || item === name)) follow(from, item);
      } else if (module) {
        if (isWhole || alias === name) follow(module, '*');
      } else if (isWhole || DECLARED.exec(code)?.[1] === name) {
        for (const [, path = '', type = ''] of code.matchAll(/import\(["'](.*?)["']\)\.(\w+)/g)) follow(path, type);
        for (const word of code.match(/\b[A-Z]\w+|\w+(?=\.[A-Z])|(?<=typeof )\w+/g) ?? []) keep(file, word);
      }
    }
  };
  for (const entryPoint of entryPoints) keep(join(source, entryPoint), '*');

  for (const [file, names] of kept) {
    const statements = statementsOf(file).flatMap((statement) => {
      const code = withoutComments(statement);
      const own = DECLARED.exec(code)?.[1] ?? NAMESPACE.exec(code)?.[1] ?? '';
      if ((names.has('*') && code.startsWith('export')) || names.has(own)) return statement;
      const passedOn = namesIn(LOCAL_EXPORT.exec(code)?.[1] ?? '').filter((name) => names.has(name));
      if (passedOn.length > 0) return `export type { ${passedOn.join(', ')} };`;
      const [, list, from] = LIST.exec(code) ?? [];
      const used = namesIn(list ?? '').filter((name) => names.has(name));
      return used.length > 0 ? `${code.split(' ')[0]} type { ${used.join(', ')} } from '${from}';` : [];
    });
    const copy = join(target, relative(source, file));
    mkdirSync(dirname(copy), { recursive: true });
    writeFileSync(copy, `${allowUndefined(statements.join('\n'))}\nexport {};\n`);
  }
}
