import { createHost } from '../../core/host.js';
import { printable } from '../../core/text.js';
import type { Examination } from '../../doctor/diagnose.js';
import { applyRepairPlan } from '../../doctor/repair/apply.js';
import { type RepairPlan, planRepairs } from '../../doctor/repair/plan.js';
import { confirm } from '../confirm.js';
import { colorsFor, note, widthOf, wrap } from '../output.js';

export interface FixOptions {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  /** Where the diff goes: stdout, unless that is kept for JSON. */
  readonly stream: NodeJS.WriteStream;
  readonly signal: AbortSignal;
}

// One repair can reveal the next fault, as when a decoded file has a misspelled key.
const MOST_ROUNDS = 6;

function showPlan({ file, repairs, diff }: RepairPlan, stream: NodeJS.WriteStream): void {
  const { bold, dim, red, green } = colorsFor(stream);
  const inks: Readonly<Record<string, typeof red>> = { '-': red, '+': green, '@': dim };
  const paint = (line: string): string => inks[line.charAt(0)]?.(line) ?? line;
  const indented = (text: string): string[] => wrap(printable(text), widthOf(stream) - 2).map((line) => `  ${line}`);
  const steps = repairs.flatMap(({ reason, summary }) => [
    ...indented(`Found: ${reason}`),
    ...indented(`Change: ${summary}`),
  ]);
  stream.write(`${[bold(`Repair ${printable(file)}:`), ...steps, ...diff.map(paint)].join('\n')}\n\n`);
}

/** Shows, asks, repairs and examines again, until nothing is left to repair. Returns the last examination. */
export async function repairInRounds(examine: () => Promise<Examination>, options: FixOptions): Promise<Examination> {
  const { yes, dryRun, stream, signal } = options;
  const written = new Map<string, Buffer>();
  let examination = await examine();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const plans = await planRepairs(examination.repairs);
    const hasProblem = examination.report.findings.some(({ code }) => code);
    if (plans.length === 0 && round === 0 && hasProblem)
      note('There is nothing here that doctor can repair by itself.\n');
    if (plans.length === 0) break;
    for (const plan of plans) showPlan(plan, stream);
    if (dryRun || !(yes || (await confirm('Make these changes?', signal)))) {
      note(`Nothing ${round === 0 ? '' : 'more '}was changed.\n`);
      break;
    }
    for (const plan of plans) {
      // What an earlier round wrote is not worth a backup of its own.
      const needsBackup = !(plan.rewrite && written.get(plan.file)?.equals(plan.rewrite.before));
      const backup = await applyRepairPlan(plan, { host: createHost(), signal, needsBackup });
      if (plan.rewrite) written.set(plan.file, plan.rewrite.after);
      note(`Repaired ${printable(plan.file)}${backup ? `\nThe old file is kept as ${printable(backup)}` : ''}\n`);
    }
    examination = await examine();
  }
  return examination;
}
