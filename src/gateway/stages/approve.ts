// Holds a request until a person answers in `kubecred approve`: what `--ask` does not allow, and a write to a guarded cluster.
import { Readable } from 'node:stream';
import pLimit from 'p-limit';
import { formatDuration } from '../../core/duration.js';
import { KubecredError } from '../../core/error.js';
import type { Host } from '../../core/host.js';
import { readUpTo } from '../../core/streams.js';
import { quote } from '../../core/text.js';
import { abortable, onAbort } from '../../core/wait.js';
import { type Access, describeAccess } from '../../kube/rbac.js';
import {
  normalizeServer,
  findGuards,
  type Guard,
  isGuardedRequest,
  isLifted,
  loadGuards,
  unlockCommand,
} from '../approval/guards.js';
import { ANSWER_WITHIN_MS, askApprover, type HeldRequest } from '../approval/protocol.js';
import { isVouchedFor, vouchFor } from '../approval/voucher.js';
import { type Classification, type Exchange, MAX_OBJECT_BYTES, type Stage, withHeaders } from '../exchange.js';
import type { GrantHolder } from '../grants.js';
import { isWrite } from '../policy/needs.js';

/** What a holder has been granted for some minutes. Its requests take turns, so that one answer covers those behind it. */
interface Standing {
  readonly grants: Map<string, { readonly from: number; readonly until: number; readonly text: string }>;
  readonly turns: ReturnType<typeof pLimit>;
}

function describeNeeds(needs: readonly Access[], withName = true): string {
  const [own, ...others] = needs;
  const subject = own && (withName || 'path' in own ? own : { ...own, name: '' });
  const impersonated = others.flatMap((access) =>
    access.verb === 'impersonate' && 'name' in access ? quote(access.name) : [],
  );
  return (subject ? describeAccess(subject) : '') + (impersonated.length > 0 ? `, as ${impersonated.join(', ')}` : '');
}

function absentError({ grant: { context } }: Exchange, action: string, guards: readonly Guard[]): KubecredError {
  const reason = guards[0] ? `${quote(guards[0].context)} is guarded` : 'the policy has --ask';
  const unlock = unlockCommand(guards[0]?.context ?? context);
  return new KubecredError(
    'approval-unavailable',
    `you need approval to ${action}, and "kubecred approve" is not running`,
    {
      evidence: [`Approval is needed because ${reason}`],
      fix: `A person has to run this in another terminal. Then send the request again:\n  kubecred approve\nOr, to allow writes for a time:\n  ${unlock}`,
    },
  );
}

/** What is shown and what is sent must be the same bytes. */
async function withWholeBody(exchange: Exchange): Promise<Exchange> {
  const body = await exchange.body();
  if (!(body instanceof Readable)) return exchange;
  const { bytes, complete } = await readUpTo(body, MAX_OBJECT_BYTES);
  if (complete) return { ...exchange, body: async () => bytes };
  throw new KubecredError('approval-refused', 'the request is too large to be shown for approval', {
    fix: 'Send at most 8 MiB, or have writes allowed for a time with kubecred approve --for.',
  });
}

/** The guards that hold this request. */
async function guardsAgainst(exchange: Exchange, guards: readonly Guard[]): Promise<Guard[]> {
  const { request, upgrades, grant } = exchange;
  // The outer gateway has the real cluster.
  if (guards.length === 0 || grant.isNested) return [];
  const classified = exchange.classify();
  if (!(classified instanceof KubecredError)) {
    const { info, needs } = classified;
    if (!(upgrades ? isWrite(needs[0]) : isGuardedRequest({ ...info, verb: needs[0].verb }, request))) return [];
  }
  const { session } = exchange.upstream();
  return findGuards(guards, grant.target instanceof KubecredError ? session.target : grant.target, session);
}

export function createApproveStage(host: Host): Stage {
  const standings = new WeakMap<GrantHolder, Standing>();

  /** Resolves to the approval, in the words of the audit file. */
  const ask = async (
    exchange: Exchange,
    { info, needs }: Classification,
    guards: readonly Guard[],
  ): Promise<string> => {
    const { grant, request, progress } = exchange;
    const { context, server, holder } = grant;
    const [action, kind] = [describeNeeds(needs), describeNeeds(needs, false)];
    const standing = standings.get(holder) ?? { grants: new Map(), turns: pLimit(1) };
    standings.set(holder, standing);
    const keyFor = (scope: string): string => JSON.stringify([context, server, scope === 'kind' && kind]);
    const findGrant = (): string | undefined =>
      ['all', 'kind']
        .map((scope) => standing.grants.get(keyFor(scope)))
        .find((granted) => granted && granted.from <= host.clock.now() && host.clock.now() < granted.until)?.text;

    const waiting = new AbortController();
    const release = onAbort(exchange.signal, () => waiting.abort(exchange.signal.reason));
    let stopTimer = (): void => {};
    const startTimer = (): void => {
      stopTimer();
      stopTimer = host.clock.after(ANSWER_WITHIN_MS, () => {
        progress.approval = 'no answer';
        const summary = `nobody answered within ${formatDuration(ANSWER_WITHIN_MS)} whether you may ${action}`;
        waiting.abort(
          new KubecredError('approval-refused', summary, {
            fix: 'Send it again when someone is at "kubecred approve".',
          }),
        );
      });
    };
    const approver = askApprover(host, () => absentError(exchange, action, guards), waiting.signal);
    const takeTurn = async (isRepeat = false): Promise<string> => {
      const earlier = findGrant();
      if (earlier) return earlier;
      await approver('ping', {});
      const { previewRequest } = await import('../approval/preview.js');
      const body = await exchange.body();
      const shown = { ...exchange, signal: waiting.signal };
      const { preview, isCurrent } = await previewRequest(shown, info, body instanceof Readable ? undefined : body);
      const client = String(request.headers['kubectl-command'] ?? request.headers['user-agent'] ?? '');
      const line = `${request.method} ${request.url}`;
      const held: HeldRequest = {
        context,
        server,
        caller: holder.description,
        client,
        action,
        kind,
        request: line,
        preview,
        isRepeat,
      };
      const { scope, duration } = await approver('hold', held);
      if (scope === 'no') {
        progress.approval = 'no';
        throw new KubecredError('approval-refused', `the request to ${action} was not approved`, {
          fix: 'A person has answered no. Do not send it again unless they agree.',
        });
      }
      if (scope === 'yes') {
        startTimer();
        return (await isCurrent()) ? 'yes' : takeTurn(true);
      }
      const text = `${scope === 'all' ? 'all' : 'this kind'} for ${formatDuration(duration)}`;
      standing.grants.set(keyFor(scope), {
        from: host.clock.now(),
        until: host.clock.now() + duration,
        text: `earlier: ${text}`,
      });
      return text;
    };
    try {
      startTimer();
      return findGrant() ?? (await abortable(standing.turns(takeTurn), waiting.signal));
    } finally {
      stopTimer();
      release();
    }
  };

  return async (given, next) => {
    const { request, upgrades, objection, grant, progress } = given;
    const mayWrite = upgrades || !/^(?:GET|HEAD|OPTIONS)$/.test(request.method);
    if (!objection && !mayWrite) return next(given);
    const { guards: all, unlocks } = loadGuards(host);
    const guards = mayWrite ? await guardsAgainst(given, all) : [];
    if (!objection && guards.length === 0) return next(given);
    const classified = given.classify();
    if (classified instanceof KubecredError) throw classified;

    // Nobody is asked about a context that cannot be used.
    given.upstream();
    const address = normalizeServer(grant.server);
    const isUnlocked =
      unlocks.some(({ context, server }) => context === grant.context && server === address) ||
      (!objection && guards.every((guard) => isLifted(guard, unlocks)));
    const standing = isUnlocked
      ? 'unlocked by approve --for'
      : isVouchedFor(given, host) && 'yes, in an inner kubecred run';
    const exchange = standing ? given : await withWholeBody(given);
    progress.approval = standing || (await ask(exchange, classified, guards));
    return next(withHeaders(exchange, vouchFor(exchange, request.method, request.url)));
  };
}
