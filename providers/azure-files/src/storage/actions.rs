//! Every request that is made, with the limits that Azure documents for the management of storage accounts.

use hawser_provider::{
    Action, Budget,
    Effect::{self, Change, Read},
};

// A bucket lets its size and its refill through in one window, so the two together keep to the limit.
/// 800 in five minutes.
const READS: Budget = Budget { bucket: "reads", burst: 200, per_second: 2.0 };
/// 100 in five minutes.
const LISTS: Budget = Budget { bucket: "lists", burst: 25, per_second: 0.25 };
/// 1200 an hour.
const WRITES: Budget = Budget { bucket: "writes", burst: 120, per_second: 0.3 };

pub(super) const GET_ACCOUNT: Action = action("StorageAccounts.GetProperties", Read, READS);
pub(super) const LIST_ACCOUNTS: Action = action("StorageAccounts.List", Read, LISTS);
pub(super) const LIST_KEYS: Action = action("StorageAccounts.ListKeys", Read, READS);
pub(super) const CREATE_ACCOUNT: Action = action("StorageAccounts.Create", Change, WRITES);
pub(super) const GET_SERVICE: Action = action("FileServices.GetServiceProperties", Read, READS);
pub(super) const SET_SERVICE: Action = action("FileServices.SetServiceProperties", Change, WRITES);
pub(super) const GET_SHARE: Action = action("FileShares.Get", Read, READS);
pub(super) const LIST_SHARES: Action = action("FileShares.List", Read, LISTS);
pub(super) const CREATE_SHARE: Action = action("FileShares.Create", Change, WRITES);
pub(super) const UPDATE_SHARE: Action = action("FileShares.Update", Change, WRITES);
pub(super) const DELETE_SHARE: Action = action("FileShares.Delete", Change, WRITES);

const fn action(name: &'static str, effect: Effect, budget: Budget) -> Action {
    Action { name, effect, budget }
}
