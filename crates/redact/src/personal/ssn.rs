//! United States Social Security numbers. They have no check digit, so any form but `ddd-dd-dddd` needs a cue, such as
//! "SSN".

use super::number::Number;

pub(super) fn is_ssn(number: &Number) -> bool {
    let Number { digits, cues, .. } = number;
    if digits.plus || !matches!(digits.shape(), [9] | [3, 2, 4]) || !digits.is_joined_by(b"- .") {
        return false;
    }
    if cues.ssn && !cues.other {
        return true;
    }
    let area = digits.leading(3);
    let group = &digits.digits()[3..5];
    let serial = &digits.digits()[5..];
    let can_be_issued = !matches!(area, 0 | 666 | 900..) && group != b"00" && serial != b"0000";
    can_be_issued && digits.shape().len() == 3 && digits.is_joined_by(b"-") && !cues.other && !cues.phone
}
