import { KubecredError } from '../../core/error.js';
import type { Stage } from '../exchange.js';
import { findObjection } from '../policy/authorize.js';

/** Applies the holder's policy. For a refusal, no login and no server is involved. */
export const authorizeStage: Stage = async (exchange, next) => {
  const { policy } = exchange.grant.holder;
  if (!policy) return next(exchange);
  const classified = exchange.classify();
  if (classified instanceof KubecredError) throw classified;
  const objection = findObjection(policy, classified.needs, exchange.request.url);
  if (!objection) return next(exchange);
  if (objection.isFinal) throw objection.error;
  return next({ ...exchange, objection: objection.error });
};
