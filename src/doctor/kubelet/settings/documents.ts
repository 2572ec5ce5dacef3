import { KubecredError, type Origin } from '../../../core/error.js';
import { parseYaml, type YamlProblem } from '../../../kubeconfig/yaml.js';
import { valueAt } from '../../kubeconfig/value-at.js';
import { type LocatedObject, within } from './manifest.js';

const MAX_DOCUMENTS = 100;

export function isYaml(text: string): boolean {
  return (
    /^[ \t]*(?:\{[ \t]*)?["']?(?:apiVersion|kind|kubeletconfig|authentication|authorization|spec|containers)["']?[ \t]*:/m.test(
      text,
    ) || /^\s*\{\s*"/.test(text)
  );
}

function invalid(reason: string, origin: Origin): KubecredError {
  return new KubecredError('kubelet-settings-invalid', `${origin.file} is not valid YAML or JSON: ${reason}`, {
    origin,
    fix: 'Correct the file, or pass the one that the program really reads.',
  });
}

function syntaxError({ reason, line }: YamlProblem, text: string, file: string, linesBefore: number): KubecredError {
  // The parser fails some lines after a character that a web page or a chat added, and cannot name it.
  const rows = text.split('\n', line);
  const suspect = rows.findIndex((row) => /^[^#\u00a0]*\u00a0|^\s*\/\//.test(row));
  if (suspect < 0) return invalid(reason, { file, line: line && line + linesBefore });
  const what = rows[suspect]?.includes('\u00a0') ? 'a no-break space (U+00A0)' : 'a // comment';
  return invalid(`it holds ${what}`, { file, line: suspect + 1 + linesBefore });
}

function parseStream(text: string, file: string, firstLine: number): LocatedObject[] {
  const manifests: LocatedObject[] = [];
  for (let rest = text, offset = firstLine - 1; rest.trim() !== ''; ) {
    const before = offset;
    const parsed = parseYaml(rest.replace(/^\.\.\.(?=\s|$)/, ''));
    if ('problem' in parsed) throw syntaxError(parsed, rest, file, before);
    if (manifests.length === MAX_DOCUMENTS)
      throw invalid(`it has more than the limit of ${MAX_DOCUMENTS} documents`, { file });
    manifests.push({ value: parsed.value, originOf: (path) => ({ file, line: parsed.lineOf(path) + before }) });
    offset += parsed.text.split('\n').length - 1;
    rest = parsed.rest;
  }
  return manifests;
}

/** Every object of a YAML or JSON file: each document, each item of a list, and what kubeadm's ConfigMap holds. */
export function parseManifests(text: string, file: string): LocatedObject[] {
  return parseStream(text, file, 1).flatMap((manifest) => {
    const items = valueAt(manifest.value, ['items']);
    if (Array.isArray(items)) return items.map((_, index) => within(manifest, ['items', index]));
    const embedded = valueAt(manifest.value, ['data', 'kubelet']);
    if (typeof embedded !== 'string') return [manifest];
    return parseStream(embedded, file, (manifest.originOf(['data', 'kubelet'])?.line ?? 0) + 1);
  });
}
