import { formatDuration } from '../../core/duration.js';
import { formatOrigin } from '../../core/error.js';
import { listNames, printable, quote } from '../../core/text.js';
import type { Examination } from '../../doctor/diagnose.js';
import type { Finding } from '../../doctor/finding.js';
import type { ContextReport } from '../../doctor/report.js';
import { type Colors, formatTable, wrap } from '../output.js';

export interface Style {
  readonly colors: Colors;
  readonly width: number;
  /** Shows the evidence of passes too, and with --all the contexts that are healthy. */
  readonly verbose: boolean;
}

const MARKS = {
  pass: ['✓', 'green'],
  warn: ['!', 'yellow'],
  fail: ['✗', 'red'],
  skip: ['-', 'dim'],
} as const;
const SUMMARY_COLUMN = 14;
const DETAIL_COLUMN = 4;
const NEXT_STEP = 'To see why one command fails, have doctor run it: kubecred doctor -- COMMAND';

const isProblem = ({ status }: Finding): boolean => status === 'warn' || status === 'fail';
const count = (number: number, noun: string): string => `${number} ${noun}${number === 1 ? '' : 's'}`;

function renderFinding(finding: Finding, { colors, width, verbose }: Style, otherPlaces = 0): string[] {
  const { status, hop, summary, code, origin, evidence, fix, fixVerified } = finding;
  const [mark, color] = MARKS[status];
  const emphasis = { pass: String, skip: colors.dim, warn: colors.bold, fail: colors.bold }[status];
  const head = wrap(summary, width - SUMMARY_COLUMN).map((line, index) => {
    const label = index === 0 ? colors[color](`${mark} ${hop}`.padEnd(SUMMARY_COLUMN)) : ' '.repeat(SUMMARY_COLUMN);
    return label + emphasis(line);
  });
  const inner = width - DETAIL_COLUMN;
  const facts = status === 'pass' && !verbose ? [] : evidence;
  const details = [
    ...(code
      ? wrap(
          `[${code}]${origin ? ` at ${formatOrigin(origin)}` : ''}${otherPlaces ? ` and ${count(otherPlaces, 'other place')}` : ''}`,
          inner,
        ).map(colors.dim)
      : []),
    ...facts.flatMap((fact) => wrap(fact.trim(), inner - 2).map((line, index) => `${index ? ' ' : '·'} ${line}`)),
    ...(fix ? wrap(`Fix${fixVerified ? ' (tried)' : ''}: ${fix}`, inner) : []).map((line) =>
      line.startsWith('  ') ? colors.cyan(line) : line.replace(/^Fix(?: \(tried\))?:/, colors.bold),
    ),
  ];
  return [...head, ...details.map((line) => ' '.repeat(DETAIL_COLUMN) + line)];
}

function renderContext(context: string, findings: readonly Finding[], style: Style): string {
  const heading = context ? [style.colors.bold(`Context ${quote(context)}`)] : [];
  const lines = findings.flatMap((finding, index) => {
    const isRepeat = finding.status === 'skip' && findings[index - 1]?.summary === finding.summary;
    return renderFinding(isRepeat ? { ...finding, summary: 'not checked' } : finding, style);
  });
  return [...heading, ...lines].join('\n');
}

/** Each problem once, under all the contexts that have it. Where it is written does not make it another problem. */
function renderGroups(contexts: readonly ContextReport[], style: Style): string[] {
  const equal = new Map<string, [Finding, ...Finding[]]>();
  for (const finding of contexts.flatMap(({ findings }) => findings.filter(isProblem))) {
    const key = JSON.stringify({ ...finding, context: undefined, origin: undefined });
    if (!equal.get(key)?.push(finding)) equal.set(key, [finding]);
  }
  const sections = new Map<string, string[]>();
  for (const group of equal.values()) {
    const names = [...new Set(group.map(({ context }) => context))].filter(Boolean);
    const heading =
      names.length > 1
        ? `${names.length} contexts: ${listNames(names, 40)}`
        : names.map((name) => `Context ${quote(name)}`).join();
    const places = new Set(group.map(({ origin }) => origin && formatOrigin(origin)));
    const lines = sections.get(heading) ?? (heading ? wrap(heading, style.width).map(style.colors.bold) : []);
    sections.set(heading, [...lines, ...renderFinding(group[0], style, places.size - 1)]);
  }
  return [...sections.values()].map((lines) => lines.join('\n'));
}

/** Cuts out the middle, since long names such as ARNs differ at their end. */
function shorten(text: string, size: number): string {
  return text.length <= size ? text : `${text.slice(0, size >> 2)}…${text.slice((size >> 2) + 1 - size)}`;
}

function renderTable(contexts: readonly ContextReport[], { colors, width }: Style): string {
  const rows = contexts.map(({ context, findings, username, expiresAt }) => {
    const worst = findings.find(({ status }) => status === 'fail') ?? findings.find(isProblem);
    const left = expiresAt && expiresAt.getTime() - Date.now();
    const expiry = left === undefined ? '-' : left > 0 ? `in ${formatDuration(left)}` : 'expired';
    const verdict = worst ? `${MARKS[worst.status][0]} ${worst.code}` : username ? '✓ ok' : '- not verified';
    const color = worst ? MARKS[worst.status][1] : username ? 'green' : 'dim';
    return {
      context: context || '(files)',
      identity: printable(username ?? '-', 200),
      expiry,
      verdict,
      color,
    } as const;
  });
  const widest = (key: keyof (typeof rows)[number]): number => Math.max(8, ...rows.map((row) => row[key].length));
  const room = Math.max(width - widest('expiry') - widest('verdict') - 9, 24);
  const forContext = Math.max(room - widest('identity'), Math.min(widest('context'), Math.ceil(room / 2)));
  const forIdentity = room - Math.min(forContext, widest('context'));
  return formatTable([
    ['CONTEXT', 'IDENTITY', 'EXPIRES', 'VERDICT'].map(colors.bold),
    ...rows.map(({ context, identity, expiry, verdict, color }) => [
      shorten(context, forContext),
      shorten(identity, forIdentity),
      expiry,
      colors[color](verdict),
    ]),
  ]);
}

function renderVerdict({ report: { findings }, repairs }: Examination, offersFix: boolean): string {
  const having = (wanted: Finding['status']): number => findings.filter(({ status }) => status === wanted).length;
  const problems = [
    ...(having('fail') > 0 ? [count(having('fail'), 'failure')] : []),
    ...(having('warn') > 0 ? [count(having('warn'), 'warning')] : []),
  ];
  if (problems.length === 0) return `No problem found${having('skip') > 0 ? ' in what could be checked' : ''}.`;
  const offer = offersFix && repairs.length > 0 ? ' Add --fix to see what doctor can repair; it asks first.' : '';
  return `${problems.join(' and ')}.${offer}`;
}

export function renderExamination(
  examination: Examination,
  style: Style,
  { all, fix, hasCommand }: { readonly all?: boolean; readonly fix?: boolean; readonly hasCommand?: boolean },
): string {
  const hasTable = all && examination.contexts.some(({ context }) => context);
  const sections =
    hasTable && !style.verbose
      ? renderGroups(examination.contexts, style)
      : examination.contexts.map(({ context, findings }) => renderContext(context, findings, style));
  const table = hasTable ? [renderTable(examination.contexts, style)] : [];
  const verdict = `${renderVerdict(examination, !fix)}${hasCommand ? '' : `\n${NEXT_STEP}`}`;
  return [...sections, ...table, wrap(verdict, style.width).join('\n')].join('\n\n');
}
