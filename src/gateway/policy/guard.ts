import { hasCode, KubecredError, toKubecredError } from '../../core/error.js';
import type { Access } from '../../kube/rbac.js';
import type { Call } from '../forward.js';
import { statusOf } from '../refusal.js';
import { type AuditedRequest, formatAuditEvent, type Outcome } from './audit-event.js';
import { createAuditFile } from './audit-file.js';
import { authorize } from './authorize.js';
import { listNeeds } from './needs.js';
import type { Policy } from './policy.js';
import { parseRequestInfo, type RequestInfo } from './request-info.js';

/** Applies one policy to the requests of one caller. */
export interface Guard {
  /** Calls `next` if the request is allowed. Otherwise it throws, and no login and no server is involved. */
  handle(call: Call, context: string, next: (call: Call) => Promise<void>): Promise<void>;
  /** Requests under way still get their audit lines. */
  close(): void;
  /** Resolves when no request is waiting for its audit line. */
  idle(): Promise<void>;
}

/** Sees each allowed request, and returns the call to forward. */
export type Observer = (call: Call, info: RequestInfo, needs: readonly Access[]) => Call;

export interface GuardOptions {
  /** Gets a failure in full, once until a request succeeds. The caller gets only its summary. */
  readonly onProblem: (error: KubecredError) => void;
  readonly observe?: Observer;
}

// As in nginx: the caller disconnected before the answer.
const CLIENT_CLOSED = 499;

/** A limited program learns what failed, but gets no evidence, such as a plugin's output, and no place in the kubeconfig. */
function summarize({ code, message }: KubecredError): KubecredError {
  const summary = code.startsWith('exec-') ? 'the exec plugin failed to log in' : message;
  return new KubecredError(code, summary, {
    fix: 'This is fixed outside the limited program. See the output of "kubecred run", or the log of "kubecred agent".',
  });
}

export function createGuard(policy: Policy, { onProblem, observe }: GuardOptions): Guard {
  const audit = policy.audit === undefined ? undefined : createAuditFile(policy.audit);
  let reported: string | undefined;
  let active = 0;
  let closed = false;
  const waiting: (() => void)[] = [];

  const admit = (call: Call, audited: AuditedRequest): Call => {
    const { method = '', url = '', headersDistinct } = call.request;
    const info = parseRequestInfo(method, url);
    audited.info = info;
    const needs = listNeeds(info, headersDistinct, call.upgrades);
    audited.info = { ...info, verb: needs[0].verb };
    for (const access of needs) {
      const refusal = authorize(policy, access);
      if (refusal) throw refusal;
    }
    audited.allowed = true;
    return observe?.(call, info, needs) ?? call;
  };

  const pass: Guard['handle'] = async (call, context, next) => {
    audit?.check();
    const audited: AuditedRequest = { request: call.request, context, receivedAt: new Date(), allowed: false };
    let isRecorded = false;
    const record = (outcome: Outcome): void => {
      if (isRecorded) return;
      isRecorded = true;
      audit?.append(formatAuditEvent(audited, outcome));
    };
    try {
      const admitted = admit(call, audited);
      await next({
        ...admitted,
        onReply(reply) {
          record({ code: reply.status, auditId: reply.headers['audit-id'] });
          reported = undefined;
          admitted.onReply?.(reply);
        },
      });
    } catch (thrown) {
      // The caller has disconnected, or the gateway is closing.
      if ((call.signal.aborted && audited.allowed) || hasCode(thrown, 'connection-closed')) return;
      const error = toKubecredError(thrown);
      record({ code: statusOf(error), error: statusOf(error) < 500 ? error : summarize(error) });
      throw error;
    } finally {
      record({ code: CLIENT_CLOSED });
    }
  };

  const closeIfIdle = (): void => {
    if (active > 0) return;
    if (closed) audit?.close();
    for (const resolve of waiting.splice(0)) resolve();
  };
  return {
    async handle(call, context, next) {
      active++;
      try {
        await pass(call, context, next);
      } catch (thrown) {
        const error = toKubecredError(thrown);
        if (statusOf(error) < 500) throw error;
        if (reported !== error.message) onProblem(error);
        reported = error.message;
        throw summarize(error);
      } finally {
        active--;
        closeIfIdle();
      }
    },
    close() {
      closed = true;
      closeIfIdle();
    },
    idle: async () => (active > 0 ? new Promise((resolve) => waiting.push(resolve)) : undefined),
  };
}
