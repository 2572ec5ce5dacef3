import { rmSync } from 'node:fs';
import pLimit from 'p-limit';
import { hasCode, KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { withLock } from '../../core/lock.js';
import { writePrivate } from '../../core/private-folder.js';
import { abortable, sleep } from '../../core/wait.js';
import { locateStateFolder } from '../../credentials/state-folder.js';
import {
  type Answer,
  APPROVER_OPERATIONS,
  askApprover,
  type HeldRequest,
  locateApprover,
} from '../../gateway/approval/protocol.js';
import { loadLoopbackCertificate } from '../../gateway/certificate.js';
import { createControlServer } from '../../gateway/control/server.js';
import { colorsFor, note, print } from '../output.js';
import { type AnswerLines, parseAnswer, readAnswerLines } from './answers.js';
import { formatAnswer, formatHeld, formatQuestion } from './render.js';

const NO: Answer = { scope: 'no', duration: 0 };
const PING_TIMEOUT_MS = 5000;
// For the last answer to reach its gateway.
const LINGER_MS = 200;

async function askPerson(held: HeldRequest, lines: AnswerLines, signal: AbortSignal): Promise<Answer> {
  if (signal.aborted) return NO;
  const colors = colorsFor(process.stdout);
  print(formatHeld(held, colors));
  for (;;) {
    process.stdout.write(formatQuestion(held, colors));
    const line = await lines.next(signal).catch(() => undefined);
    if (signal.aborted) print('\nThe request is no longer waiting, and was not sent.');
    if (signal.aborted) return NO;
    const answer = line === undefined ? NO : parseAnswer(line);
    // A terminal has shown the end of the line itself.
    if (!process.stdin.isTTY || line === undefined) print('');
    if (!answer) continue;
    print(formatAnswer(answer, held));
    return answer;
  }
}

async function checkAlone(host: Host): Promise<void> {
  const absent = (): KubecredError => new KubecredError('approval-unavailable', '', { fix: '' });
  const ping = askApprover(host, absent, AbortSignal.timeout(PING_TIMEOUT_MS))('ping', {});
  if (
    await ping.then(
      () => false,
      (error: unknown) => hasCode(error, 'approval-unavailable'),
    )
  )
    return;
  throw new KubecredError('approve-already-running', 'kubecred approve is running in another terminal', {
    fix: 'Answer there, or end that one first.',
  });
}

/** Shows held requests one at a time, until the input ends or the signal fires. */
export async function serveApprovals(host: Host, signal: AbortSignal): Promise<void> {
  const certificate = await loadLoopbackCertificate(locateStateFolder(host), signal);
  const file = locateApprover(host);
  const lines = readAnswerLines(process.stdin);
  const turns = pLimit(1);
  const server = await createControlServer(certificate, APPROVER_OPERATIONS, {
    ping: async () => ({}),
    hold: (held, gone) => turns(() => askPerson(held, lines, gone)),
  });
  let isPublished = false;
  try {
    const publish = async (): Promise<void> => {
      await checkAlone(host);
      writePrivate(file, JSON.stringify(server.presence));
      isPublished = true;
    };
    await withLock(file, publish, signal);
    note('Waiting for requests that need approval. To stop, press Ctrl-C.');
    await abortable(lines.ended, signal);
  } finally {
    if (isPublished) rmSync(file, { force: true });
    server.close();
    lines.close();
    await sleep(LINGER_MS);
  }
}
