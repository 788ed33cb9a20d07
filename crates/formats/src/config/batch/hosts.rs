//! lsb.hosts

use model::policy::HostRule;

use super::{Reader, Row, add_group, name_list};

impl Reader<'_> {
    pub(super) fn host_rule(&mut self, row: &Row) -> Result<(), String> {
        let (hosts, mut rule) =
            (name_list(row.get("HOST_NAME").ok_or("this row has no HOST_NAME")?)?, HostRule::default());
        for (column, cell) in &row.cells {
            let count =
                || cell.parse().map(Some).map_err(|_| format!("{column} is `{cell}`, but must be a whole number"));
            match column.to_ascii_uppercase().as_str() {
                "HOST_NAME" => {}
                "MXJ" if cell == "!" => {}
                "MXJ" => rule.slots = count()?,
                "JL/U" => rule.slots_per_user = count()?,
                "ACCEPT" => rule.accept = Some(cell.into()),
                "AFFINITY" | "CHKPNT" | "MIG" | "EXIT_RATE" => self.ignored.add(format!("{column} in lsb.hosts")),
                _ if self.gate(&mut rule.gate, column, cell)? => {}
                _ => return Err(format!("the column `{column}` is neither one of LSF's nor a load index")),
            }
        }
        self.policy.host_rules.push((hosts, rule));
        Ok(())
    }

    pub(super) fn compute_unit(&mut self, row: &Row) -> Result<(), String> {
        let unit_type = row.get("TYPE").unwrap_or_default();
        let units = self
            .policy
            .compute_units
            .get_mut(unit_type)
            .ok_or_else(|| format!("COMPUTE_UNIT_TYPES in lsb.params has no `{unit_type}`"))?;
        units.extend(row.get("NAME").map(Into::into));
        add_group(&mut self.policy.host_groups, &mut self.grouped_hosts, row, ["NAME", "MEMBER"])
    }
}
