//! What each removal takes from the world.

use super::world::{Kind, Source, Standing, State, Text, World};

impl World {
    fn set(&mut self, state: State, wanted: impl Fn(&Self, &Text) -> bool) {
        for text in self.texts(|text| text.state != State::Destroyed && wanted(self, text)) {
            self.texts[text].state = state;
        }
    }

    /// Makes these texts unreadable. They are destroyed unless a hold keeps them.
    pub fn withdraw(&mut self, wanted: impl Fn(&Self, &Text) -> bool) {
        let texts = self.texts(|text| text.state != State::Destroyed && wanted(self, text));
        texts.iter().for_each(|text| self.texts[*text].state = State::Kept);
        for text in texts {
            if !self.is_held(&self.texts[text]) {
                self.texts[text].state = State::Destroyed;
            }
        }
    }

    /// Withdraws an entry's ratings, and the records in its chat that could repeat it.
    fn withdraw_beside(&mut self, entry: usize) {
        let (Kind::Message { chat, sequence } | Kind::Summary { chat, sequence }) = self.texts[entry].kind else {
            unreachable!("only entries are retracted or blanked")
        };
        self.withdraw(|_, text| {
            text.state == State::Live
                && match text.kind {
                    Kind::Record { chat: home, last, .. } => home == Some(chat) && sequence <= last,
                    kind => kind == Kind::Rating { chat, sequence },
                }
        });
    }

    /// Retracts an entry and its copies. Each one's chat gets a retraction.
    pub fn retract(&mut self, original: usize) {
        for entry in [original].into_iter().chain(self.copies(original)) {
            match self.texts[entry].state {
                State::Retracted => continue,
                State::Live => {
                    self.chats[self.texts[entry].kind.chat().expect("an entry")].head += 1;
                    self.texts[entry].state = State::Retracted;
                    self.withdraw_beside(entry);
                }
                // What came from a copy can outlast it.
                State::Kept | State::Destroyed => {}
            }
            let stays = |text: &Text| matches!(text.kind, Kind::Summary { .. } | Kind::Notification { .. });
            self.set(State::Retracted, |_, text| text.sources.contains(&Source::Entry(entry)) && stays(text));
            self.withdraw(|_, text| text.sources.contains(&Source::Entry(entry)) && !stays(text));
        }
    }

    /// Takes the forks that are bound to a chat from all who have lost it, and deletes those whose owners have.
    pub fn confine(&mut self, source: usize) {
        for fork in 0..self.chats.len() {
            if (self.chats[fork].bound, self.chats[fork].standing) != (Some(source), Standing::Open) {
                continue;
            }
            let owner = self.chats[fork].owner;
            let stays = |member: &usize| self.chats[source].admits(*member);
            let is_orphan =
                !self.chats[fork].members.iter().any(|one| stays(one) && owner.is_none_or(|owner| owner == *one));
            let members =
                self.chats[fork].members.iter().copied().filter(|one| stays(one) || owner == Some(*one)).collect();
            self.chats[fork].members = members;
            if is_orphan { self.delete_chat(fork) } else { self.confine(fork) }
        }
    }

    pub fn delete_chat(&mut self, chat: usize) {
        self.chats[chat].standing = Standing::Closed;
        self.withdraw(|_, text| {
            text.sources.contains(&Source::Chat(chat))
                && matches!(text.kind, Kind::Cached { .. } | Kind::OwnMemory { guarded: true })
        });
        self.confine(chat);
    }

    pub fn delete_project(&mut self, project: usize) {
        self.projects[project].standing = Standing::Gone;
        self.withdraw(|_, text| text.kind.project() == Some(project));
    }

    /// Cleans up all that has been deleted. What was published from it stays.
    pub fn clean_up(&mut self) {
        let chats = (0..self.chats.len()).map(Source::Chat);
        for source in Vec::from_iter(chats.chain((0..self.documents.len()).map(Source::Document))) {
            if *self.standing(source) != Standing::Closed {
                continue;
            }
            if self.is_covered(source) {
                self.overdue.push(source);
                continue;
            }
            *self.standing(source) = Standing::CleanedUp;
            self.set(State::Destroyed, |world, text| {
                let is_unreadable = match text.kind {
                    Kind::Cached { .. } | Kind::Notification { .. } => text.sources.contains(&source),
                    Kind::OwnMemory { .. } | Kind::Space { .. } | Kind::Record { .. } => {
                        world.borrowed(text).contains(&source)
                    }
                    _ => false,
                };
                text.is_part_of(source) || is_unreadable && !world.is_held(text)
            });
            self.withdraw(|_, text| text.is_kept_in(source));
        }
    }

    pub fn release(&mut self, hold: Source) {
        self.holds.remove(&hold);
        for target in self.erased.clone() {
            self.erase(target);
        }
        self.withdraw(|_, text| text.state == State::Kept);
    }

    pub fn erase(&mut self, target: Source) {
        if self.is_covered(target) {
            return;
        }
        match target {
            Source::Member(member) => self.erase_member(member),
            Source::Entry(entry) => self.blank(entry),
            Source::Version(_) => unreachable!("no order names a version"),
            Source::Chat(_) | Source::Document(_) => {
                *self.standing(target) = Standing::Gone;
                self.set(State::Destroyed, |_, text| text.is_part_of(target));
                self.withdraw(|_, text| text.is_kept_in(target));
            }
        }
        if let Source::Chat(chat) = target {
            self.confine(chat);
        }
        let is_erased =
            |original: &usize| target == Source::Entry(*original) || self.texts[*original].is_part_of(target);
        for copy in self.texts(|text| text.originals.iter().any(is_erased)) {
            self.erase(Source::Entry(copy));
        }
        self.follow(target);
    }

    /// Removes what was derived from something that is erased.
    fn follow(&mut self, source: Source) {
        for text in
            self.texts(|text| text.state != State::Destroyed && self.came_from(text, source) && !self.is_held(text))
        {
            match self.texts[text].kind {
                Kind::Title { .. } | Kind::Message { .. } | Kind::Version { .. } => {}
                Kind::Summary { .. } => self.erase(Source::Entry(text)),
                _ => self.texts[text].state = State::Destroyed,
            }
        }
    }

    /// Blanks an entry, and erases every later summary in its chat.
    fn blank(&mut self, entry: usize) {
        if std::mem::replace(&mut self.texts[entry].state, State::Destroyed) != State::Destroyed {
            self.withdraw_beside(entry);
            let later = self
                .entries(self.texts[entry].kind.chat().expect("an entry"))
                .into_iter()
                .filter(|(text, _)| *text > entry);
            for (text, _) in later {
                if matches!(self.texts[text].kind, Kind::Summary { .. }) {
                    self.erase(Source::Entry(text));
                }
            }
        }
    }

    /// Erases a member. A chat or a project that passes on is left with no owner, whom the trial then learns from the
    /// fleet.
    fn erase_member(&mut self, member: usize) {
        self.members[member] = Standing::Gone;
        self.chats.iter_mut().chain(&mut self.projects).for_each(|group| _ = group.members.remove(&member));
        self.projects.iter_mut().for_each(|project| _ = project.owner.take_if(|owner| *owner == member));
        for chat in 0..self.chats.len() {
            let is_there = matches!(self.chats[chat].standing, Standing::Open | Standing::Closed);
            let writers = Vec::from_iter(self.entries(chat).iter().map(|(entry, _)| self.texts[*entry].writer));
            let stayed_for_them =
                self.chats[chat].owner.is_none() && self.chats[chat].members.is_empty() && writers.contains(&member);
            if !is_there
                || self.chats[chat].owner != Some(member) && !stayed_for_them
                || self.is_covered(Source::Chat(chat))
            {
                continue;
            }
            self.chats[chat].owner = None;
            self.set(State::Destroyed, |_, text| text.kind == Kind::Title { chat });
            let has_others_words = writers.iter().any(|writer| *writer != member);
            match (self.chats[chat].members.is_empty(), has_others_words) {
                (false, _) => {}
                (true, true) => self.delete_chat(chat),
                (true, false) => self.erase(Source::Chat(chat)),
            }
        }
        for document in 0..self.documents.len() {
            let is_there = matches!(self.documents[document].standing, Standing::Open | Standing::Closed);
            if is_there && self.documents[document].owner == member {
                self.erase(Source::Document(document));
            }
        }
        for text in self.texts(|text| text.writer == member && text.state != State::Destroyed) {
            match self.texts[text].kind {
                Kind::Message { .. } | Kind::Summary { .. } => self.erase(Source::Entry(text)),
                Kind::Version { document, .. } if !self.is_covered(Source::Document(document)) => {
                    self.texts[text].state = State::Destroyed
                }
                _ => {}
            }
        }
    }

    /// Passes on a member's things. The heir gets all that they can read, and no version that they could not.
    pub fn pass_on(&mut self, from: usize, heir: usize) {
        for group in self
            .chats
            .iter_mut()
            .chain(&mut self.projects)
            .filter(|group| group.owner == Some(from) && group.admits(heir))
        {
            group.owner = Some(heir);
        }
        for document in
            self.documents.iter_mut().filter(|document| document.owner == from && document.gives(heir, i64::MAX))
        {
            document.owner = heir;
            document.readers.insert(heir, document.readers[&heir].max(document.readers[&from]));
        }
        for text in self.texts.iter_mut().filter(|text| text.writer == from) {
            let has_passed = match text.kind {
                Kind::Title { chat } => self.chats[chat].owner == Some(heir),
                Kind::Version { document, number } => {
                    self.documents[document].owner == heir && self.documents[document].gives(heir, number)
                }
                _ => false,
            };
            text.writer = if has_passed { heir } else { from };
        }
    }

    pub fn standing(&mut self, of: Source) -> &mut Standing {
        match of {
            Source::Member(member) => &mut self.members[member],
            Source::Chat(chat) => &mut self.chats[chat].standing,
            Source::Document(document) => &mut self.documents[document].standing,
            Source::Entry(_) | Source::Version(_) => unreachable!("a text has a state"),
        }
    }
}
