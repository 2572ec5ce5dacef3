import { encodeText } from '../../core/encoding.js';
import { KubecredError } from '../../core/error.js';
import { readKubeconfigBytes } from '../../kubeconfig/load.js';
import { decodeKubeconfig, parseKubeconfig } from '../../kubeconfig/parse.js';
import { attempt } from '../result.js';
import type { Repair } from './change.js';
import { linesAround, maskLine } from './mask.js';

/** All that one round of repairs does to one file. Making it changes nothing. */
export interface RepairPlan {
  readonly file: string;
  readonly repairs: readonly Repair[];
  readonly rewrite?: { readonly before: Buffer; readonly after: Buffer };
  /** The lines of a unified diff, with secrets masked. */
  readonly diff: readonly string[];
}

const MOST_DIFF_LINES = 120;

async function maskedDiff(before: string, after: string): Promise<string[]> {
  const { structuredPatch } = await import('diff');
  const patch = structuredPatch('', '', before, after, '', '', { context: 2, stripTrailingCr: true, timeout: 5000 });
  if (!patch) return ['@@ too many lines change to show them @@'];
  const texts = { old: before.split('\n'), new: after.split('\n') };
  const lines = patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines: changed }) => {
    const at = { old: oldStart - 1, new: newStart - 1 };
    const shown = changed.filter((line) => !line.startsWith('\\')).slice(0, MOST_DIFF_LINES);
    return [
      `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
      ...shown.map((line) => {
        const sign = line.charAt(0);
        // In a diff, a line's neighbours are not those that it has in its file.
        const neighbours = sign === '-' ? linesAround(texts.old, at.old) : linesAround(texts.new, at.new);
        if (sign !== '+') at.old += 1;
        if (sign !== '-') at.new += 1;
        return sign + maskLine(line.slice(1), neighbours);
      }),
    ];
  });
  return lines.length > MOST_DIFF_LINES ? [...lines.slice(0, MOST_DIFF_LINES), '@@ and more @@'] : lines;
}

type ContentPlan = Omit<RepairPlan, 'file'>;

async function planUnwrap(repair: Repair & { kind: 'unwrap' }): Promise<ContentPlan> {
  const { from, text } = repair;
  const decoded = await attempt(() => decodeKubeconfig(from, '').text);
  // Without lines of its own, the old text gives no way to tell secrets from the rest.
  const hasLines = typeof decoded === 'string' && /^[ \t]*"?(?:clusters|users|contexts)"?:/m.test(decoded);
  const diff = await maskedDiff(hasLines ? decoded : 'hidden\n', text);
  return { repairs: [repair], rewrite: { before: from, after: Buffer.from(text) }, diff };
}

async function planEdits(file: string, repairs: readonly (Repair & { kind: 'edit' })[]): Promise<ContentPlan> {
  const before = repairs.length > 0 ? await readKubeconfigBytes(file) : undefined;
  if (!before) return { repairs: [], diff: [] };
  const { text: original, encoding } = decodeKubeconfig(before, file);
  const parses = async (text: string): Promise<boolean> =>
    !((await attempt(() => parseKubeconfig(text, file))) instanceof KubecredError);
  const didParse = await parses(original);
  const made: Repair[] = [];
  let text = original;
  for (const repair of repairs) {
    // Contexts that share an entry bring the same repair, which then finds nothing left to do.
    const edited = await attempt(() => repair.edit(text));
    if (edited instanceof KubecredError || edited === text || (didParse && !(await parses(edited)))) continue;
    text = edited;
    made.push(repair);
  }
  if (text === original) return { repairs: made, diff: [] };
  return {
    repairs: made,
    rewrite: { before, after: encodeText(text, encoding) },
    diff: await maskedDiff(original, text),
  };
}

export async function planRepairs(repairs: readonly Repair[]): Promise<RepairPlan[]> {
  const plans: RepairPlan[] = [];
  for (const file of new Set(repairs.map((repair) => repair.file))) {
    const own = repairs.filter((repair) => repair.file === file);
    const unwrap = own.find((repair) => repair.kind === 'unwrap');
    const [lock, mode] = (['lock', 'mode'] as const).map((kind) => own.find((repair) => repair.kind === kind));
    const edits = own.filter((repair) => repair.kind === 'edit');
    const content = await (unwrap ? planUnwrap(unwrap) : planEdits(file, edits));
    const made = [lock ?? [], mode ?? [], content.repairs].flat();
    if (made.length > 0) plans.push({ ...content, file, repairs: made });
  }
  return plans;
}
