// Objects as `kubectl diff` shows them.
import { structuredPatch } from 'diff';
import { dump } from 'js-yaml';
import { isMapping } from '../../core/encoding.js';

export type ObjectFields = Readonly<Record<string, unknown>>;

const DIFF_TIMEOUT_MS = 2000;

export function formatObject(object: ObjectFields | undefined): string[] {
  if (!object) return [];
  const { managedFields: _managedFields, ...metadata } = isMapping(object.metadata) ? object.metadata : {};
  const options = {
    sortKeys: true,
    seqNoIndent: true,
    lineWidth: -1,
    noRefs: true,
    skipInvalid: true,
    quoteStyle: 'double',
  } as const;
  return dump({ ...object, ...(isMapping(object.metadata) && { metadata }) }, options)
    .trimEnd()
    .split('\n');
}

/** Annotations too, since tools keep a copy of the whole Secret there. `other` is the version that it is compared with. */
export function maskSecret(
  secret: ObjectFields | undefined,
  other?: ObjectFields,
  label = '',
): ObjectFields | undefined {
  const mask = (values: unknown, others: unknown): unknown => {
    if (!isMapping(values)) return undefined;
    const differs = (key: string): boolean =>
      isMapping(others) && Object.hasOwn(others, key) && others[key] !== values[key];
    return Object.fromEntries(Object.keys(values).map((key) => [key, differs(key) ? `*** (${label})` : '***']));
  };
  const metadataOf = (object: ObjectFields | undefined): ObjectFields =>
    isMapping(object?.metadata) ? object.metadata : {};
  return (
    secret && {
      ...secret,
      data: mask(secret.data, other?.data),
      stringData: mask(secret.stringData, other?.stringData),
      metadata: {
        ...metadataOf(secret),
        annotations: mask(metadataOf(secret).annotations, metadataOf(other).annotations),
      },
    }
  );
}

/** The hunks of a unified diff. */
export function diffObjects(before: ObjectFields | undefined, after: ObjectFields | undefined): string[] {
  const [old, next] = [formatObject(before), formatObject(after)];
  const text = (lines: readonly string[]): string => lines.map((line) => `${line}\n`).join('');
  const patch = structuredPatch('', '', text(old), text(next), undefined, undefined, {
    context: 3,
    timeout: DIFF_TIMEOUT_MS,
  });
  if (!patch) return [...old.map((line) => `-${line}`), ...next.map((line) => `+${line}`)];
  return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines,
  ]);
}
