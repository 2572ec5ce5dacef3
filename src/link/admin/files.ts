// Reads Links from a file, a folder or standard input. A malformed one fails alone.
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeText, isMapping } from '../../core/encoding.js';
import { KubecredError, type Origin, toKubecredError } from '../../core/error.js';
import { fileProblem, MIB, readLimited } from '../../core/files.js';
import { readUpTo } from '../../core/streams.js';
import { quote } from '../../core/text.js';
import { suspectsNear } from '../../kubeconfig/yaml-suspects.js';
import { findRepeatedKey, parseYaml } from '../../kubeconfig/yaml.js';
import { formatLinkRef, LINK_GROUP } from '../names.js';
import { parseLinkResource } from '../resource/parse.js';
import type { LinkSpec } from '../spec.js';

export interface LinkFiles {
  readonly links: readonly LinkSpec[];
  readonly problems: readonly KubecredError[];
}

const LARGEST_FILE = 16 * MIB;
// As in kubectl, a line that starts with this ends a document wherever it is.
const SEPARATOR = /^(?=---(?:\s|$))/m;

function unreadableError(file: string, problem: string): KubecredError {
  return new KubecredError('link-file-unreadable', `cannot read Links from ${quote(file)}: ${problem}`, {
    details: { file },
    fix: 'Pass -f a YAML or JSON file, a folder of them, or - for standard input. To print the Links that exist:\n  kubecred link export',
  });
}

/** Hidden files and folders, such as .git and an editor's copies, are skipped. */
async function findFiles(path: string): Promise<string[]> {
  if (path === '-' || !(await stat(path)).isDirectory()) return [path];
  const entries = (await readdir(path, { withFileTypes: true })).filter(({ name }) => !name.startsWith('.'));
  const nested = entries.map(async (entry) => {
    const file = join(path, entry.name);
    return entry.isDirectory() ? findFiles(file) : /\.(?:ya?ml|json)$/i.test(file) ? [file] : [];
  });
  return (await Promise.all(nested)).flat().sort();
}

async function readText(file: string): Promise<string> {
  if (file !== '-') return decodeText(await readLimited(file, LARGEST_FILE));
  const { bytes, complete } = await readUpTo(process.stdin, LARGEST_FILE);
  if (!complete) throw Object.assign(new Error('over the size limit'), { code: 'EFBIG' });
  return decodeText(bytes);
}

/** Another tool's document, such as a kustomization. One that only misspells its kind or its group is not. */
function isOtherKind({ apiVersion, kind }: Record<string, unknown>): boolean {
  const isNear = String(apiVersion).startsWith(LINK_GROUP) || /^links?$/i.test(String(kind));
  return typeof apiVersion === 'string' && typeof kind === 'string' && !isNear;
}

type Entry = KubecredError | { readonly link: LinkSpec; readonly origin: Origin };

function parseFile(file: string, text: string, namespace: string): Entry[] {
  let linesBefore = 0;
  return text.split(SEPARATOR).flatMap((part): Entry[] => {
    const offset = linesBefore;
    linesBefore += part.split('\n').length - 1;
    const document = parseYaml(part);
    const invalid = (reason: string, line: number, fix: string): Entry[] => [
      new KubecredError('link-invalid', `the file is not valid YAML: ${reason}`, {
        origin: { file, line: offset + line },
        evidence: suspectsNear(text, offset + line),
        fix,
      }),
    ];
    if ('problem' in document) {
      return invalid(document.reason, document.line ?? 1, 'Correct that line. Indent with spaces.');
    }
    // A Link that is dropped would be pruned.
    const repeated = part.includes(LINK_GROUP) && findRepeatedKey(document);
    if (repeated) return invalid('a key is repeated', repeated, 'Remove one, or put a line of --- between Links.');
    const { value } = document;
    const items: unknown = isMapping(value) && /^(?:Link)?List$/.test(String(value.kind)) ? value.items : undefined;
    return (Array.isArray(items) ? items : [value]).flatMap((item: unknown, index): Entry[] => {
      if (item === undefined || item === null || (isMapping(item) && isOtherKind(item))) return [];
      const locate = (path: readonly (string | number)[]): Origin => ({
        file,
        line: offset + document.lineOf(Array.isArray(items) ? ['items', index, ...path] : path),
      });
      try {
        return [{ link: parseLinkResource(item, namespace, locate), origin: locate(['metadata', 'name']) }];
      } catch (error) {
        return [toKubecredError(error)];
      }
    });
  });
}

/** `namespace` is for a Link that names none. Unless `canBeEmpty`, it fails if the paths hold no Link at all. */
export async function loadLinkFiles(
  paths: readonly string[],
  namespace: string,
  canBeEmpty = false,
): Promise<LinkFiles> {
  const entries: Entry[] = [];
  const note = (file: string, error: unknown): undefined =>
    void entries.push(unreadableError(file, fileProblem(error)));
  const files = await Promise.all(paths.map((path) => findFiles(path).catch((error) => note(path, error))));
  for (const file of new Set(files.flatMap((found) => found ?? []))) {
    const text = await readText(file).catch((error) => note(file, error));
    // That is what a command leaves that has failed earlier in the pipeline.
    if (file === '-' && text?.trim() === '') entries.push(unreadableError(file, 'standard input is empty'));
    if (text !== undefined) entries.push(...parseFile(file === '-' ? '(standard input)' : file, text, namespace));
  }
  if (entries.length === 0 && !canBeEmpty)
    throw unreadableError(paths.join(', '), 'there is no document of the kind Link');

  const counts = new Map<string, number>();
  for (const entry of entries)
    if ('link' in entry) counts.set(formatLinkRef(entry.link), (counts.get(formatLinkRef(entry.link)) ?? 0) + 1);
  const checked = entries.map((entry) => {
    if (!('link' in entry) || counts.get(formatLinkRef(entry.link)) === 1) return entry;
    return new KubecredError('link-invalid', `Link ${quote(entry.link.name)} is declared more than once`, {
      origin: entry.origin,
      details: { field: 'metadata.name' },
      fix: 'Keep one, and list all its consumers there.',
    });
  });
  return {
    links: checked.flatMap((entry) => (entry instanceof KubecredError ? [] : [entry.link])),
    problems: checked.filter((entry) => entry instanceof KubecredError),
  };
}
